name: two runs at once share a staging name
dag: export_by_shared_staging
faults:
  - overlap: run
known_failure: poisoned-retry
