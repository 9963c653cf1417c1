"""Lowers the `match` statement for literals, sequences, dicts and builtin classes."""

import ast
from collections import defaultdict
from functools import partial

from mrfast.compiler.errors import Unsupported
from mrfast.compiler.ir.operands import MISSING, NONE, Constant, Label, Register
from mrfast.compiler.lowering import operators
from mrfast.compiler.lowering.assignment import bind_name
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.expressions import lower_condition
from mrfast.compiler.lowering.iteration import build_list
from mrfast.compiler.lowering.registry import register_rule

# For these classes, the subpattern of a pattern such as `int(n)` matches the whole subject.
_SELF_MATCHING_CLASSES = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


@register_rule(ast.Match)
def _lower_match(builder: Lowering, node: ast.Match) -> None:
    subject, done = (
        builder.to_snapshot_register(builder.lower_expression(node.subject)),
        builder.create_label(),
    )
    for case in node.cases:
        next_label = builder.create_label()
        with builder.fall_back_if_unsupported(node):
            pattern = _PatternMatcher(builder)
            pattern.match_pattern(case.pattern, subject, next_label)
            for name, value in pattern.captures.items():
                bind_name(builder, builder.scope, name, case.pattern, value)
            if case.guard is not None:
                lower_condition(builder, case.guard, next_label, when=False)
            builder.lower_block(case.body)
        builder.emit_jump(done)
        builder.emit_label(next_label)
    builder.emit_label(done)


class _PatternMatcher:
    """Collects `captures`, which are bound to their names only after the whole pattern matches."""

    def __init__(self, builder: Lowering) -> None:
        self._builder = builder
        self.captures: dict[str, Register] = defaultdict(partial(Register, is_variable=True))

    def match_pattern(self, node: ast.pattern, subject: Register, failure_label: Label) -> None:
        builder = self._builder
        subject = builder.to_snapshot_register(subject)
        match node:
            case ast.MatchValue(value):
                self._require_true(
                    operators.lower_operator(builder, "eq", subject, builder.lower_value(value)),
                    failure_label,
                )
            case ast.MatchSingleton(singleton):
                self._require_true(
                    builder.emit("vm.is", subject, Constant(singleton)), failure_label
                )
            case ast.MatchAs(inner, name):
                if inner is not None:
                    self.match_pattern(inner, subject, failure_label)
                if name is not None:
                    builder.emit_move(subject, self.captures[name])
            case ast.MatchOr(choices):
                matched_label = builder.create_label()
                for choice in choices:
                    next_label = builder.create_label()
                    self.match_pattern(choice, subject, next_label)
                    builder.emit_jump(matched_label)
                    builder.emit_label(next_label)
                builder.emit_jump(failure_label)
                builder.emit_label(matched_label)
            case ast.MatchSequence(subpatterns):
                self._match_sequence(subpatterns, subject, failure_label)
            case ast.MatchMapping(keys, subpatterns, None):
                self._match_mapping(keys, subpatterns, subject, failure_label)
            case ast.MatchClass(class_node, subpatterns, []) if len(subpatterns) <= 1:
                cls = builder.lower_expression(class_node)
                if getattr(cls, "value", None) not in _SELF_MATCHING_CLASSES:
                    raise Unsupported("a class pattern is compiled only for a built-in class")
                self._require_true(
                    builder.to_register(builder.lower_call(Constant(isinstance), subject, cls)),
                    failure_label,
                )
                for subpattern in subpatterns:
                    self.match_pattern(subpattern, subject, failure_label)
            case _:
                raise Unsupported(f"the pattern {ast.unparse(node)} is not compiled")

    def _require_true(self, condition: Register, failure_label: Label) -> None:
        self._builder.emit_branch(condition, failure_label, when=False)

    def _require_type(
        self, subject: Register, expected_types: tuple[type, ...], failure_label: Label
    ) -> None:
        """Jump to `failure_label` unless `subject` has one of `expected_types`.

        A type that the VM cannot represent causes a fallback.
        """
        tag_table = operators.build_tag_test(self._builder, expected_types)
        self._require_true(self._builder.emit("vm.test_tag", subject, tag_table), failure_label)

    def _match_sequence(
        self, subpatterns: list[ast.pattern], subject: Register, failure_label: Label
    ) -> None:
        builder = self._builder
        self._require_type(subject, (list, tuple), failure_label)
        star = next(
            (
                position
                for position, subpattern in enumerate(subpatterns)
                if isinstance(subpattern, ast.MatchStar)
            ),
            None,
        )
        size, min_size = (
            builder.emit("len", subject),
            Constant(len(subpatterns) - (star is not None)),
        )
        self._require_true(
            operators.lower_operator(builder, "eq" if star is None else "ge", size, min_size),
            failure_label,
        )
        for position, subpattern in enumerate(subpatterns):
            if isinstance(subpattern, ast.MatchStar):
                if subpattern.name is not None:
                    stop = Constant(position + 1 - len(subpatterns) or None)
                    rest = operators.lower_slice(builder, subject, Constant(position), stop, NONE)
                    builder.emit_move(build_list(builder, rest), self.captures[subpattern.name])
            elif not isinstance(subpattern, ast.MatchAs) or subpattern.name or subpattern.pattern:
                index = Constant(
                    position if star is None or position < star else position - len(subpatterns)
                )
                self.match_pattern(
                    subpattern,
                    operators.lower_operator(builder, "getitem", subject, index),
                    failure_label,
                )

    def _match_mapping(
        self,
        keys: list[ast.expr],
        subpatterns: list[ast.pattern],
        subject: Register,
        failure_label: Label,
    ) -> None:
        builder = self._builder
        if not all(isinstance(key, ast.Constant) for key in keys):
            raise Unsupported("a dict pattern is compiled only for literal keys")
        self._require_type(subject, (dict,), failure_label)
        names = [builder.lower_value(key) for key in keys]
        for name in names:
            self._require_true(
                operators.lower_operator(builder, "contains", subject, name), failure_label
            )
        for name, subpattern in zip(names, subpatterns, strict=True):
            self.match_pattern(
                subpattern, builder.emit(".get", subject, name, MISSING), failure_label
            )
