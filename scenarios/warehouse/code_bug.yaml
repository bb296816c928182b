name: a bug fails every try, and what follows never runs
dag: nightly_orders_with_bug
expect:
  run: failed
  tasks:
    load: {state: failed, tries: 3, waits: [5m, 5m]}
    publish: {state: upstream_failed, tries: 0}
