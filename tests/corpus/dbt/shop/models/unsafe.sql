{{ config(materialized='incremental') }}
SELECT id FROM source
