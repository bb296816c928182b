name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  AIRFLOW_CHAOS_PROXY: toxiproxy  # fail rather than fall back on the built-in cuts

jobs:
  scenarios:
    name: Airflow ${{ matrix.airflow }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        airflow: ["2.11", "3.0", "3.1", "3.2", "3.3", "3.4"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: pyproject.toml
      - uses: actions/cache@v4  # Airflow's environment, its empty metadata database, and Toxiproxy
        with:
          path: ~/.cache/airflow-chaos
          key: airflow-chaos-${{ matrix.airflow }}-${{ steps.python.outputs.python-version }}-${{ hashFiles('chaos.yaml', 'harness/airflow_chaos/stack/*.py') }}
      - run: pip install .
      - name: Run each scenario twice
        run: airflow-chaos run scenarios/warehouse --airflow ${{ matrix.airflow }} --repeat 2 --out reports/nightly
      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('reports/nightly/summary.md') != '' }}
        run: cat reports/nightly/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-airflow-${{ matrix.airflow }}
          path: reports/nightly
