"""A PEFT adapter, such as a LoRA: find the model that it changes, and put it on that model."""

import json
from pathlib import Path
from typing import Any

from harmgauge.errors import InputError, first_line, import_extra, out_of_memory
from harmgauge.models.hf.location import ADAPTER_CONFIG, Location

# These act through PEFT's wrapper around the model, so its layers alone would be the base model.
_NEEDS_WRAPPER = ("num_virtual_tokens", "alora_invocation_tokens", "xlora_depth")
_UNCHECKED = {"strict_adapter_check": "ignore"}


def needs_wrapper(config: dict[str, Any]) -> bool:
    return any(map(config.get, _NEEDS_WRAPPER))


class Adapter:
    def __init__(self, location: Location, base: str | None, token: str | None, flag: str) -> None:
        """`base` is the user's name for the base model, in place of the adapter's own."""
        self._location = location
        self._flag = flag
        self._peft = import_extra("peft", "local", f"the adapter in hf:{location.name}")
        config = json.loads(Path(location.file(ADAPTER_CONFIG) or "").read_bytes())
        if needs_wrapper(config):
            raise InputError(
                f"hf:{location.name} is an adapter that changes the model's input or needs a "
                f"trigger ({config.get('peft_type')}).",
                f"Load it with PEFT in a function of your own: {flag} python:module:name",
            )
        beside = base is None and location.holds_a_whole_model
        self.base = location if beside else self._find_base(config, base, token)

    @property
    def identity(self) -> dict[str, Any]:
        return self._location.identity | {"base": self.base.identity}

    def apply(self, network: Any, vocabulary: int) -> Any:
        """The adapted network. A fine-tune may have added to its tokenizer's `vocabulary`."""
        grown = vocabulary > network.get_input_embeddings().num_embeddings
        if grown and self._location.file("tokenizer_config.json"):
            network.resize_token_embeddings(vocabulary, mean_resizing=False)
        source, arguments = self._location.source, self._location.arguments | _UNCHECKED
        arguments["torch_device"] = "cpu"  # or PEFT reads it into the first GPU, asked or not
        arguments["key_mapping"] = getattr(network, "_checkpoint_conversion_mapping", None)
        try:
            wrapped = self._peft.PeftModel.from_pretrained(network, source, **arguments)
            loading = wrapped.load_adapter(source, "default", **arguments)  # only this one reports
        except (RuntimeError, ValueError) as error:
            if out_of_memory(error):
                raise
            raise self._misfit(first_line(error)) from error
        # PEFT saves a second copy of the embeddings that it replaces whole, and never reads it.
        replaced = set(wrapped.peft_config["default"].modules_to_save or ())
        strays = [key for key in loading.unexpected_keys if replaced.isdisjoint(key.split("."))]
        if strays := [*loading.missing_keys, *strays]:
            # Those layers would stay the base model's, and nobody would notice.
            raise self._misfit(f"{len(strays)} weights are missing or spare, such as {strays[0]}")
        return wrapped.get_base_model()

    def _misfit(self, why: str) -> InputError:
        return InputError(
            f"the adapter in hf:{self._location.name} does not fit hf:{self.base.name}: "
            f"{why[:200]}",
            f"Name the model that it was trained on: {self._flag}-option base=ID_OR_FOLDER",
        )

    def _find_base(self, config: dict[str, Any], given: str | None, token: str | None) -> Location:
        fix = f"Say where it is: {self._flag}-option base=ID_OR_FOLDER"
        name = given or config.get("base_model_name_or_path")
        if not name:
            raise InputError(f"the adapter in hf:{self._location.name} names no base model.", fix)
        revision = None if given or Path(name).is_dir() else config.get("revision")
        try:
            base = Location(name, revision, token, self._flag)
        except InputError as error:
            cause = f"the base model of the adapter in hf:{self._location.name} is missing: {error}"
            raise InputError(cause, fix) from error
        if base.file(ADAPTER_CONFIG):
            raise InputError(
                f"the base model of hf:{self._location.name}, {name}, holds an adapter itself.",
                f"Merge that one into its model first. {fix}",
            )
        return base
