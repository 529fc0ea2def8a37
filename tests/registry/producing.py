"""Messages as Confluent's own serializers write them."""

import json
import subprocess
import sys
import uuid
from pathlib import Path

import google.type.date_pb2
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessages

from streamtree.formats import ReadOptions, decode_messages
from tests.files.decoding import records_in

GOOGLE_TYPES = Path(google.type.date_pb2.__file__).parents[2]


def record(name, /, **types):
    fields = [{"name": field, "type": type} for field, type in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def decode(messages, url, **more):
    return records_in(decode_messages(messages, ReadOptions(schema_registry=url), **more))


class Producer:
    def __init__(self, url, folder):
        self.client = SchemaRegistryClient({"url": url})
        self._folder = folder

    def register(self, text, type, references=()):
        """Return the frame of a schema's messages, and a way to refer to it by a name."""
        subject = f"a/b {uuid.uuid4().hex}"
        id = self.client.register_schema(subject, Schema(text, type, list(references)))
        return b"\0" + id.to_bytes(4), lambda name: SchemaReference(name, subject, 1)

    def avro(self, schema, values, references=()):
        schema = Schema(json.dumps(schema), "AVRO", list(references))
        return self._all(AvroSerializer(self.client, schema), values)

    def json(self, values):
        schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
        return self._all(JSONSerializer(json.dumps(schema), self.client), values)

    def protobuf(self, messages):
        return self._all(ProtobufSerializer(type(messages[0]), self.client, {}), messages)

    def compile(self, files):
        """Return the classes of these .proto files' messages, by full name."""
        for name, text in files.items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_text(text)
        flags = ["-I.", f"-I{GOOGLE_TYPES}", "--include_imports", "-oset", *files]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", *flags]
        subprocess.run(protoc, cwd=self._folder, check=True)
        found = FileDescriptorSet.FromString((self._folder / "set").read_bytes())
        return GetMessages(found.file, DescriptorPool())

    def _all(self, serialize, values):
        context = SerializationContext(uuid.uuid4().hex, "value")
        return [serialize(value, context) for value in values]
