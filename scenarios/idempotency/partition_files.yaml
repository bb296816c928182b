name: emptying the folder removes another day's file
dag: partition_by_emptying_folder
logical_date: 2026-03-02
earlier_dates: [2026-03-01]
faults:
  - clear: run
known_failure: changed-files
