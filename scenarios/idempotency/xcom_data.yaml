name: data in XCom passes the limit
dag: xcom_with_data
known_failure: oversized-xcom
