"""The standard OTEL_* variables that llmguard acts on. The exporters read the others themselves."""

from typing import Literal

from pydantic import Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from llmguard.errors import LlmguardError

Signal = Literal["traces", "logs"]


class OtelSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OTEL_", env_ignore_empty=True, str_to_lower=True)

    sdk_disabled: bool = False
    traces_exporter: str = ""
    logs_exporter: str = ""
    exporter_otlp_endpoint: str = ""
    exporter_otlp_traces_endpoint: str = ""
    exporter_otlp_logs_endpoint: str = ""
    exporter_otlp_protocol: str = ""
    exporter_otlp_traces_protocol: str = ""
    exporter_otlp_logs_protocol: str = ""
    traces_sampler: str = Field(
        "parentbased_always_on", pattern="(?i)^(parentbased_)?(always_on|always_off|traceidratio)$"
    )
    traces_sampler_arg: str = "1"
    bsp_schedule_delay: PositiveInt = 1000  # milliseconds
    bsp_max_queue_size: PositiveInt = 2048
    bsp_max_export_batch_size: PositiveInt = 128
    instrumentation_genai_capture_message_content: str = ""

    def exporters(self, signal: Signal) -> list[str]:
        """The names under which a signal's exporters register with Python's packaging."""
        endpoint = getattr(self, f"exporter_otlp_{signal}_endpoint") or self.exporter_otlp_endpoint
        protocol = getattr(self, f"exporter_otlp_{signal}_protocol") or self.exporter_otlp_protocol
        chosen = getattr(self, f"{signal}_exporter") or ("otlp" if endpoint else "none")
        otlp = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
        names = [] if self.sdk_disabled else [name.strip() for name in chosen.split(",")]
        return [otlp if name == "otlp" else name for name in names if name != "none"]

    @property
    def sample_ratio(self) -> float:
        if not self.traces_sampler.endswith("traceidratio"):
            return float(self.traces_sampler.endswith("always_on"))
        try:
            return float(self.traces_sampler_arg)
        except ValueError:
            raise LlmguardError("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1") from None

    @property
    def text_in_spans(self) -> bool:
        return self.instrumentation_genai_capture_message_content in ("true", "span_only", "span_and_event")

    @property
    def text_in_events(self) -> bool:
        return self.instrumentation_genai_capture_message_content in ("true", "event_only", "span_and_event")


def load_otel_settings() -> OtelSettings:
    try:
        return OtelSettings()
    except ValidationError as error:
        problem = error.errors()[0]
        raise LlmguardError(f"OTEL_{str(problem['loc'][0]).upper()}: {problem['msg']}") from None
