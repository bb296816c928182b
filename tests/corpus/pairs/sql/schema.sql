CREATE TABLE source (id int PRIMARY KEY, amount numeric);
INSERT INTO source SELECT n, n * 1.5 FROM generate_series(1, 20) n;

CREATE TABLE facts (key serial, id int, amount numeric, loaded_at timestamptz DEFAULT now());
CREATE TABLE keyed (id int PRIMARY KEY, amount numeric);
CREATE TABLE totals (name text PRIMARY KEY, n int);
INSERT INTO totals VALUES ('rows', 0), ('watermark', 0);
CREATE UNLOGGED TABLE fast_stage (id int, amount numeric);
CREATE TABLE stage (id int, amount numeric);

CREATE FUNCTION append_facts() RETURNS void LANGUAGE sql
AS $$ INSERT INTO facts (id, amount) SELECT * FROM source $$;

CREATE FUNCTION replace_facts() RETURNS void LANGUAGE sql
AS $$ DELETE FROM facts; SELECT append_facts() $$;

CREATE PROCEDURE load_in_halves(start_empty bool) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM facts WHERE start_empty;
    INSERT INTO facts (id, amount) SELECT * FROM source WHERE id <= 10;
    COMMIT;
    INSERT INTO facts (id, amount) SELECT * FROM source WHERE id > 10;
END $$;
