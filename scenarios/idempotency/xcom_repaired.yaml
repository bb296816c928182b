name: an address in XCom stays under the limit
dag: xcom_with_address
