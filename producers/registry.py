"""This module turns records that a Schema Registry's serializers wrote into JSON."""

import io
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

import orjson
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from models.errors import StopoutError

PREFIX_BYTES = 5  # a zero, and the schema's id
_NO_SUCH_SCHEMA = 40403


class Unavailable(Exception):
    """The registry gave no answer, which says nothing about the record."""


class Undecodable(Exception):
    """The record is at fault. The message quotes nothing from it."""


class Registry:
    def __init__(self, settings: dict[str, str]) -> None:
        # The bridge does the waiting itself, so that it can be stopped meanwhile.
        conf = settings | {"timeout": 5, "max.retries": 0}
        try:
            # A client keeps one spelling of each schema, and Protobuf's must be asked for in binary.
            self._client, self._binary_client = SchemaRegistryClient(conf), SchemaRegistryClient(conf)
        except (ValueError, OSError) as error:
            raise StopoutError(f"cannot use the settings for the Schema Registry: {error}") from None
        self._decoders: dict[int, Callable[[bytes], bytes]] = {}

    def knows(self, value: bytes) -> bool:
        """Tell whether a record can be decoded without asking the registry."""
        return int.from_bytes(value[1:PREFIX_BYTES]) in self._decoders

    def to_json(self, value: bytes) -> bytes:
        schema = int.from_bytes(value[1:PREFIX_BYTES])
        try:
            decode = self._decoders[schema] = self._decoders.get(schema) or self._fetch_decoder(schema)
        except Exception as error:  # the client passes on whatever its HTTP library raises
            status = error.http_status_code if isinstance(error, SchemaRegistryError) else None
            if status in (401, 403):
                raise StopoutError(
                    f"the Schema Registry refused the login (HTTP {status}). Check --registry-username"
                ) from None
            if isinstance(error, SchemaRegistryError) and error.error_code == _NO_SUCH_SCHEMA:
                raise Undecodable(f"names schema {schema}, which the registry does not have") from None
            raise Unavailable(f"HTTP {status}" if status else str(error) or type(error).__name__) from None
        try:
            return decode(value)
        except Exception:  # a damaged record can fail in any way
            raise Undecodable(f"does not fit its schema, number {schema} in the registry") from None

    def _fetch_decoder(self, number: int) -> Callable[[bytes], bytes]:
        """Fetch a schema with all that it refers to, so that decoding never needs the registry."""
        schema = self._client.get_schema(number)
        if schema.schema_type == "JSON":
            return lambda value: value[PREFIX_BYTES:]
        if schema.schema_type != "PROTOBUF":
            avro: Any = AvroDeserializer(self._client, schema)
            return lambda value: orjson.dumps(avro(value), default=_spelled)
        # The library's deserializer wants a compiled class, so only its handling of descriptors is used.
        protobuf: Any = ProtobufDeserializer(Empty, schema_registry_client=self._binary_client)
        file, pool = protobuf._get_parsed_schema(self._binary_client.get_schema(number, fmt="serialized"))

        @lru_cache(100)
        def message_class(indexes: tuple[int, ...]) -> Any:
            return GetMessageClass(protobuf._get_message_desc(pool, pool.FindFileByName(file.name), indexes))

        def decode(value: bytes) -> bytes:
            prefix = SchemaId("PROTOBUF")
            payload = prefix.from_bytes(io.BytesIO(value)).read()
            message = message_class(tuple(prefix.message_indexes or (0,))).FromString(payload)
            # Protobuf leaves out a plain `false`, which would make every wrong answer invalid.
            return orjson.dumps(
                MessageToDict(
                    message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
                )
            )

        return decode


def _spelled(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
