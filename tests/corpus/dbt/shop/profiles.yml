shop:
  target: prod
  outputs:
    prod:
      type: postgres
      host: "{{ env_var('SHOP_HOST') }}"
      port: "{{ env_var('SHOP_PORT') | int }}"
      user: "{{ env_var('SHOP_USER') }}"
      password: "{{ env_var('SHOP_SECRET') }}"
      dbname: shop
      schema: public
