{{ config(materialized='incremental', unique_key='id') }}
SELECT id FROM source
