#include "trace/operator_label.h"

#include <charconv>

#include "trace/operator_cost.h"
#include "trace/text.h"

namespace stepscope {
namespace {

/// "AddmmBackward0", or its family. The number tells it from a user's "LossBackward".
bool names_a_backward_node(std::string_view name) {
  const std::size_t letters = name.find_last_not_of("#0123456789") + 1;
  return letters < name.size() && name.substr(0, letters).ends_with("Backward") &&
         !name.starts_with("Backward") && !contains(name, " ");
}

/// What follows `key`, up to the next key.
std::string_view label_field(std::string_view fields, std::string_view key) {
  const std::size_t found = fields.find(key);
  if (found == fields.npos) return {};
  fields.remove_prefix(found + key.size());
  const std::size_t next = fields.find(" = ");
  return next == fields.npos ? fields : fields.substr(0, fields.rfind(',', next));
}

}  // namespace

bool names_an_operator(std::string_view label) {
  for (const std::string_view space : {"aten::", "autograd::engine::", "torch::autograd::", "prim::"})
    if (label.starts_with(space)) return true;
  return contains(label, "Backward") && names_a_backward_node(without_counters(label));
}

std::string_view module_class(std::string_view label) {
  constexpr std::string_view kPrefix = "nn.Module: ";
  if (!label.starts_with(kPrefix)) return {};
  label.remove_prefix(kPrefix.size());
  const std::size_t last = label.find_last_not_of("0123456789");
  return last != label.npos && label[last] == '_' && last + 1 < label.size() ? label.substr(0, last) : label;
}

std::string_view without_counters(std::string_view label) {
  const std::size_t equals = label.find(" = ");
  if (equals == label.npos) return label;
  for (const std::string_view key : {", seq", ", stashed seq", ", op_id", ", sizes"})
    if (label.substr(0, equals).ends_with(key)) return label.substr(0, equals - key.size());
  return label;
}

OperatorRange OperatorLabel::range(Interval when, std::uint32_t thread) const {
  return {.start = when.start,
          .end = when.end,
          .cost = operator_cost(name, read_operands({.sizes = sizes})),
          .sequence = sequence,
          .thread = thread,
          .backward = sequence >= 0 && is_backward_node(name)};
}

std::optional<OperatorLabel> read_operator_label(std::string_view label) {
  const std::string_view name = without_counters(label), fields = label.substr(name.size());
  if (const std::string_view module = module_class(name); !module.empty())
    return OperatorLabel{.module = module};
  OperatorLabel found{.name = name, .sizes = label_field(fields, " sizes = ")};
  const std::string_view sequence = label_field(fields, " seq = ");
  std::from_chars(sequence.data(), sequence.data() + sequence.size(), found.sequence);
  // The ranges of record_function() get an op_id too, but they have neither a namespace nor a sequence
  // number.
  const bool custom =
      !fields.empty() && (found.sequence >= 0 || contains(name, "::") || name.starts_with("triton_"));
  return custom || names_an_operator(name) ? std::optional(found) : std::nullopt;
}

}  // namespace stepscope
