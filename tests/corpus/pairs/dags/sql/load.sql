{% if params.repaired %} DELETE FROM facts; {% endif %}
WITH loaded AS (INSERT INTO facts (id, amount) SELECT * FROM source RETURNING 1) SELECT count(*) FROM loaded;
