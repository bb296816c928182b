# Before the first night, set the repository variable AIRFLOW_CHAOS_SOURCE (Settings, Secrets and variables, Actions)
# to where airflow-chaos comes from: a git URL such as git+https://HOST/PATH@TAG, or a wheel's URL or path.
name: airflow-chaos

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  chaos:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    defaults:
      run:
        working-directory: PROJECT_FOLDER
    env:
      AIRFLOW_CHAOS_PROXY: toxiproxy  # fail rather than fall back on the built-in cuts
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version: "3.12"
      - uses: actions/cache@v4  # Airflow's environment, its empty metadata database, and Toxiproxy
        with:
          path: ~/.cache/airflow-chaos
          key: airflow-chaos-${{ runner.arch }}-${{ steps.python.outputs.python-version }}-${{ hashFiles('**/chaos.yaml', '**/requirements*.txt') }}
      - name: Install airflow-chaos
        env:
          SOURCE: ${{ vars.AIRFLOW_CHAOS_SOURCE }}
        run: pip install "${SOURCE:?Set the repository variable AIRFLOW_CHAOS_SOURCE to a git URL or a wheel}"
      - name: Run the scenarios, or with none, explore every DAG
        run: |
          if [ -d scenarios ]; then
            airflow-chaos run --out "$RUNNER_TEMP/report"
          else
            airflow-chaos explore --all --out "$RUNNER_TEMP/report"
          fi
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: if [ -f "$RUNNER_TEMP/report/summary.md" ]; then cat "$RUNNER_TEMP/report/summary.md" >> "$GITHUB_STEP_SUMMARY"; fi
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: airflow-chaos-report
          path: ${{ runner.temp }}/report
