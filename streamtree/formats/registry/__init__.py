"""Messages framed with the id of a schema in a registry: Avro, Protobuf and JSON Schema."""
