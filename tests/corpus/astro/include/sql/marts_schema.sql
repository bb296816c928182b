CREATE TABLE facts (id int, day date);
CREATE TABLE alerts (task text);
