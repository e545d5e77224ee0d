"""A Griffe extension that keeps private names out of the reference's signatures."""

import re

import griffe

# The reference's first page explains these. Any other alias or constant is replaced by its value.
_EXPLAINED = {"Array", "Files", "PathLike", "Row", "UserSchema"}


class PlainSignatures(griffe.Extension):
    def on_package(self, *, pkg, **others):
        self._package = pkg
        self._rewrite(pkg)

    def _rewrite(self, owner):
        for member in owner.members.values():
            if member.is_alias:
                continue
            if member.is_function:
                member.returns = self._text(member.returns)
                for parameter in member.parameters:
                    parameter.annotation = self._text(parameter.annotation)
                    parameter.default = self._text(parameter.default)
            elif member.is_attribute:
                member.annotation = self._text(member.annotation)
            else:
                self._rewrite(member)

    def _text(self, expression, within=()):
        if not isinstance(expression, griffe.Expr):
            return expression
        if not isinstance(expression, griffe.ExprName | griffe.ExprAttribute):
            return "".join(self._text(part, within) for part in expression.iterate(flat=False))
        path = expression.canonical_path
        if not path.startswith("feedline."):
            return str(expression)
        try:
            target = self._package.modules_collection[path]
        except KeyError:
            return str(expression)
        if target.is_attribute and target.value and target.name not in _EXPLAINED and path not in within:
            return re.sub(r"^TypeVar\(.*", "Self", self._text(target.value, (*within, path)))
        return target.name
