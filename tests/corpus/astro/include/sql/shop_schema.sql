CREATE TABLE source (id int PRIMARY KEY, day date);
INSERT INTO source SELECT n, '2026-01-01' FROM generate_series(1, 10) n;
CREATE TABLE facts (id int, day date);
