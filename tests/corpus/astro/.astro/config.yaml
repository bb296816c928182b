project: {name: shop}
