"""Hooks on a module that record its parameters, activations and gradients at each step."""

from __future__ import annotations

import functools
from collections import Counter
from typing import Any, Callable

from .convert import is_tensor
from .flatten import Item, flatten, join, module_state


class Watch:
    def __init__(
        self, name: str, module: Any, emit: Callable[[list[Item]], None], with_gradients: bool
    ) -> None:
        self.name, self.module = name, module
        self._emit = emit
        self._with_gradients = with_gradients
        self._calls: Counter[str] = Counter()
        self._state_recorded = False
        self._ever_recorded = False
        self._closed = False
        self._gradients: dict[str, Any] = {}
        self._handles = []
        for path, part in module.named_modules():
            label = join(name, path) if path else name
            self._handles.append(part.register_forward_pre_hook(self._before_call))
            after = functools.partial(self._after_call, label, part)
            self._handles.append(part.register_forward_hook(after))
        for path, parameter in module.named_parameters():
            if with_gradients and parameter.requires_grad:
                keep = functools.partial(self._keep_gradient, join(name, path), parameter)
                self._handles.append(parameter.register_hook(keep))

    def __deepcopy__(self, memo: dict[int, Any]) -> Watch:
        return self  # a copy of the module brings our hooks along; `_after_call` ignores it

    def _before_call(self, *_: Any) -> None:
        if not self._state_recorded and not self._closed:
            self._state_recorded = self._ever_recorded = True
            self._emit(list(module_state(self.name, self.module)))

    def _after_call(self, label: str, watched: Any, called: Any, _: Any, output: Any) -> None:
        if self._closed or called is not watched:
            return
        self._calls[label] += 1
        count = self._calls[label]
        name = f"{label}.output" + (f"#{count}" if count > 1 else "")
        items = [item for item in flatten(name, output, "activation") if item.numeric]
        self._emit(items)
        for item in items:
            if self._with_gradients and is_tensor(item.value) and item.value.grad_fn is not None:
                item.value.register_hook(functools.partial(self._emit_gradient, item.name))

    def _emit_gradient(self, name: str, gradient: Any) -> None:
        if not self._closed and gradient is not None:
            self._emit(flatten(name + ".grad", gradient, "gradient"))

    def _keep_gradient(self, name: str, parameter: Any, gradient: Any) -> None:
        # Kept now, because `zero_grad` may come before `rec.step()`.
        earlier = parameter.grad
        total = gradient.clone() if earlier is None else earlier + gradient
        self._gradients[name] = total.detach()

    def end_step(self, last: bool = False) -> None:
        if not (last and self._ever_recorded):
            self._before_call()
        for name, gradient in self._gradients.items():
            self._emit_gradient(name, gradient)
        self._gradients.clear()
        self._calls.clear()
        self._state_recorded = False

    def close(self) -> None:
        self._closed = True
        for handle in self._handles:
            handle.remove()
