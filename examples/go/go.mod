module ortet-example

go 1.21
