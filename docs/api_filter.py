"""A Griffe extension that keeps constructors' working variables out of the API reference."""

from typing import Any

import griffe


class WithoutUndocumentedAttributes(griffe.Extension):
    """Drops what a constructor assigns to `self` without a docstring. Declared fields stay."""

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        for name, member in list(cls.members.items()):
            is_assigned = isinstance(member, griffe.Attribute) and member.value is not None
            if is_assigned and member.labels == {"instance-attribute"} and not member.docstring:
                cls.del_member(name)
