DELETE FROM {{ params.table }} WHERE day = '{{ ds }}';
INSERT INTO {{ params.table }} SELECT * FROM source WHERE day = '{{ ds }}';
