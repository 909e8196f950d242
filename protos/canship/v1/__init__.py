"""The API's messages and stubs, generated from the .proto files beside them."""
