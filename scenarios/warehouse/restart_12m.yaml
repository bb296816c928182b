name: a 12-minute restart outlasts all three tries
dag: nightly_orders
faults:
  - restart: warehouse
    at: {task: load}
    for: 12m
expect:
  run: failed
  tasks:
    load:
      tries: 3
      waits: [5m, 5m]
      states: [running, up_for_retry, running, up_for_retry, running, failed]
