name: a rerun replaces one day's file
dag: export_by_staging
logical_date: 2026-03-02
earlier_dates: [2026-03-01]
faults:
  - clear: run
