CREATE TABLE source AS SELECT n AS id FROM generate_series(1, 20) n;
