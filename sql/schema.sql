CREATE TABLE shop_orders (
    order_id integer PRIMARY KEY,
    customer text NOT NULL,
    cents integer NOT NULL
);
INSERT INTO shop_orders
SELECT n, 'customer ' || (n % 7 + 1), 500 + n * 37 % 9000 FROM generate_series(1, 100) AS n;

CREATE TABLE orders (
    order_id integer NOT NULL,
    day date NOT NULL,
    customer text NOT NULL,
    amount numeric(10, 2) NOT NULL,
    PRIMARY KEY (order_id, day)
);

-- Like many warehouse tables, it has no key, so nothing stops a row from arriving twice.
CREATE TABLE order_facts (LIKE orders);

CREATE TABLE customer_totals (customer text PRIMARY KEY, n integer NOT NULL);
INSERT INTO customer_totals SELECT DISTINCT customer, 0 FROM shop_orders;
