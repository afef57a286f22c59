// Reads the sizes, types and values of an operator's inputs.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "trace/operator_cost.h"
#include "trace/text.h"

namespace stepscope {
namespace {

/// The items of a list, each as it is written. An item that is cut short is left out.
std::vector<std::string_view> list_items(std::string_view list) {
  std::vector<std::string_view> items;
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0, from = 0; i < list.size(); ++i) {
    quoted ^= list[i] == '"';
    if (quoted) continue;
    if (list[i] == '[' && ++depth == 1) from = i + 1;
    const bool ends = depth == 1 && (list[i] == ',' || list[i] == ']');
    if (ends) items.push_back(list.substr(from, i - from));
    if (ends) from = i + 1;
    if (list[i] == ']') --depth;
  }
  return items;
}

std::vector<double> numbers_in(std::string_view text) {
  std::vector<double> numbers;
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    std::int64_t number = 0;
    const auto [next, error] = std::from_chars(at, end, number);
    if (error == std::errc{}) numbers.push_back(static_cast<double>(number));
    if (error == std::errc::result_out_of_range) numbers.push_back(std::numeric_limits<double>::infinity());
    at = std::max(next, at + 1);
    // A switch is a number too, since convolution_backward has a list of them.
    if (error != std::errc{} && (at[-1] == 'T' || at[-1] == 'F')) numbers.push_back(at[-1] == 'T' ? 1 : 0);
  }
  return numbers;
}

double elements_in(std::span<const double> sizes, std::span<const double> strides = {}) {
  double elements = sizes.empty() ? 0 : 1;
  for (std::size_t i = 0; i < sizes.size(); ++i)
    elements *= i < strides.size() && strides[i] == 0 ? std::min(sizes[i], 1.0) : sizes[i];
  return elements;
}

void read_element_type(std::string_view text, Operand& operand) {
  struct Known {
    std::string_view word;
    ElementType type;
    int width;
  };
  // The first whose word is in the text wins.
  constexpr Known kTypes[] = {{"complex", ElementType::unknown, 0}, {"BFloat16", ElementType::bf16, 2},
                              {"Half", ElementType::fp16, 2},       {"Float8", ElementType::fp8, 1},
                              {"float", ElementType::fp32, 4},      {"double", ElementType::fp64, 8},
                              {"long", ElementType::integer, 8},    {"short", ElementType::integer, 2},
                              {"char", ElementType::integer, 1},    {"bool", ElementType::integer, 1},
                              {"int", ElementType::integer, 4}};
  const auto* const found =
      std::ranges::find_if(kTypes, [&](const Known& known) { return contains(text, known.word); });
  if (found == std::end(kTypes)) return;
  operand.type = found->type;
  operand.width = found->width;
}

}  // namespace

std::vector<Operand> read_operands(const OperandText& text) {
  const std::vector<std::string_view> sizes = list_items(text.sizes), types = list_items(text.types),
                                      values = list_items(text.values), strides = list_items(text.strides);
  const auto item = [](const std::vector<std::string_view>& items, std::size_t i) {
    return i < items.size() ? items[i] : std::string_view();
  };
  std::vector<Operand> operands(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    // A size that is negative, a fraction, a symbol or null leaves nothing to compute a cost from.
    if (sizes[i].find_first_not_of("0123456789[], \t\r\n") != std::string_view::npos) return {};
    Operand& operand = operands[i];
    if (std::ranges::count(sizes[i], '[') > 1) {
      for (const std::string_view tensor : list_items(sizes[i]))
        operand.elements += elements_in(numbers_in(tensor));
      operand.stored = operand.elements;
    } else {
      operand.sizes = numbers_in(sizes[i]);
      operand.elements = elements_in(operand.sizes);
      operand.stored = elements_in(operand.sizes, numbers_in(item(strides, i)));
    }
    read_element_type(item(types, i), operand);
    operand.value = numbers_in(item(values, i));
  }
  return operands;
}

std::string shapes_text(std::span<const Operand> operands) {
  constexpr std::size_t kMostShown = 4;  // The rest are biases and statistics, or a compiled graph's weights.
  std::string text;
  std::size_t shown = 0;
  for (const Operand& operand : operands) {
    if (operand.sizes.empty() || ++shown > kMostShown) continue;
    text += sformat("{}{}[{:.0f}]", text.empty() ? "" : " ",
                    operand.type == ElementType::unknown ? "" : name_of(operand.type),
                    fmt::join(operand.sizes, ", "));
  }
  return text;
}

}  // namespace stepscope
