name: two runs at once stage under their run ids
dag: export_by_staging
faults:
  - overlap: run
expect:
  tasks:
    export: {tries: 1}
    overlap/export: {tries: 1}
