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

std::optional<OperatorRange> OperatorLabels::read(std::string_view label, Interval when,
                                                  std::uint32_t thread) {
  const std::string_view name = without_counters(label), fields = label.substr(name.size());
  const std::string_view number = label_field(fields, " seq = ");
  std::int64_t sequence = -1;
  std::from_chars(number.data(), number.data() + number.size(), sequence);
  // The ranges of record_function() get an op_id too, but they have neither a namespace nor a sequence
  // number.
  const bool custom =
      !fields.empty() && (sequence >= 0 || contains(name, "::") || name.starts_with("triton_"));
  if (!custom && !names_an_operator(name) && module_class(name).empty()) return std::nullopt;
  OperatorRange range = known(name, label_field(fields, " sizes = "));
  range.start = when.start;
  range.end = when.end;
  range.thread = thread;
  range.sequence = sequence;
  range.backward &= sequence >= 0;
  return range;
}

const OperatorRange& OperatorLabels::known(std::string_view name, std::string_view sizes) {
  constexpr std::size_t kMostKnown = 1 << 13;  // Several times those of a large model, in about a megabyte.
  if (known_.size() == kMostKnown) known_.clear();
  const std::hash<std::string_view> hash;
  const auto [entry, fresh] = known_.try_emplace(31 * hash(name) + hash(sizes));
  OperatorRange& range = entry->second;
  if (!fresh) return range;
  if (const std::string_view module = module_class(name); !module.empty())
    return range = {.module = intern_(valid_utf8(module))};
  const std::vector<Operand> operands = read_operands({.sizes = sizes});
  range = {.cost = operator_cost(name, operands),
           .name = intern_(valid_utf8(name)),
           .backward = is_backward_node(name)};
  if (shapes_left_ > 0 && !operands.empty()) {
    --shapes_left_;
    range.shapes = intern_(shapes_text(operands));
  }
  return range;
}

}  // namespace stepscope
