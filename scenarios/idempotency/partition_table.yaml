name: TRUNCATE removes another day's rows
dag: partition_by_truncating
logical_date: 2026-03-02
earlier_dates: [2026-03-01]
faults:
  - clear: run
known_failure: missing-rows
