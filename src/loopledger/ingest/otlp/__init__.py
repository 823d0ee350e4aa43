"""OpenTelemetry's spans: decoded from either encoding, read by convention, and mapped to events."""

from loopledger.ingest.otlp.files import read

__all__ = ["read"]
