name: a rerun replaces one day's rows
dag: partition_by_day
logical_date: 2026-03-02
earlier_dates: [2026-03-01]
faults:
  - clear: run
expect:
  tables:
    order_facts: {rows: 200, unique: [order_id, day]}
