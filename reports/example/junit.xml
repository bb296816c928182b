<?xml version="1.0" encoding="utf-8"?>
<testsuites name="airflow-chaos" tests="5" failures="0" errors="0" skipped="0" time="16.305">
  <testsuite name="airflow-chaos" tests="5" failures="0" errors="0" skipped="0" time="16.305" timestamp="2027-01-04T18:56:15+00:00">
    <properties>
      <property name="airflow_version" value="3.4.1" />
      <property name="proxy" value="toxiproxy" />
    </properties>
    <testcase name="lost commit reply, plain INSERT" classname="orders_plain_insert" time="2.936">
      <system-out>  The run was green, but `order_facts` holds 200 rows where a clean run leaves 100. Try 1 of `load` committed `INSERT INTO order_facts (order_id, day, customer, amount) VALUES ($1, $2, $3, $4)`, the reply was lost, and try 2 did it again.
                    order_id  day         customer    amount
    2 times, not 1  1         2027-01-04  customer 2  5.37
    2 times, not 1  10        2027-01-04  customer 4  8.7
    2 times, not 1  100       2027-01-04  customer 3  42
  Statement: INSERT INTO order_facts (order_id, day, customer, amount) VALUES ($1, $2, $3, $4)
  Repair: Make the load repeatable: use INSERT ... ON CONFLICT or MERGE on the rows' key, or delete the run's partition and insert it again in one transaction.
  Fault: drop warehouse for 1m at after_commit of load
  Replay: airflow-chaos run scenarios/warehouse/lost_commit_insert.yaml</system-out>
    </testcase>
    <testcase name="lost commit reply, upsert" classname="nightly_orders" time="3.222" />
    <testcase name="try 3 succeeds after an 8-minute restart" classname="nightly_orders" time="3.333" />
    <testcase name="a 12-minute restart outlasts all three tries" classname="nightly_orders" time="3.456" />
    <testcase name="backoff doubles each wait" classname="nightly_orders_backoff" time="3.819" />
  </testsuite>
</testsuites>
