#include "trace/operator_cost.h"

#include <algorithm>
#include <cmath>

#include "trace/text.h"

namespace stepscope {
namespace {

using Operands = std::span<const Operand>;

/// Adds up a cost. A list of tensors has no type, so one operand without a width leaves the bytes unknown.
class CostSum {
 public:
  void move(const Operand& like, double elements) {
    if (elements <= 0) return;
    cost_.elements += elements;
    cost_.bytes += elements * like.width;
    typed_ &= like.width > 0;
    if (like.elements > largest_) cost_.type = like.type;
    largest_ = std::max(largest_, like.elements);
  }
  void read(Operands operands) {
    for (const Operand& operand : operands) move(operand, operand.stored);
  }
  OperatorCost with_flops(double flops) const {
    return {flops, cost_.elements, typed_ ? cost_.bytes : 0, cost_.type};
  }

 private:
  OperatorCost cost_;
  double largest_ = 0;
  bool typed_ = true;
};

const Operand& operand_at(Operands operands, std::size_t i) {
  static const Operand* const none = new Operand;  // Never destroyed: the agent outlives static destructors.
  return i < operands.size() ? operands[i] : *none;
}

const Operand& largest_of(Operands operands) {
  return *std::ranges::max_element(operands, {}, &Operand::elements);
}

/// The elements of the result when the operands are broadcast against each other.
double broadcast_elements(Operands operands) {
  std::vector<double> sizes;
  for (const Operand& operand : operands) {
    sizes.resize(std::max(sizes.size(), operand.sizes.size()), 1);
    std::transform(operand.sizes.rbegin(), operand.sizes.rend(), sizes.begin(), sizes.begin(),
                   [](double a, double b) { return std::max(a, b); });
  }
  double elements = 1;
  for (const double size : sizes) elements *= size;
  return std::max(elements, largest_of(operands).elements);
}

/// [batch..., m, k] times [batch..., k, n], after `First` operands that are added to the product.
template <std::size_t First>
OperatorCost product_cost(Operands operands) {
  const Operand &left = operand_at(operands, First), &right = operand_at(operands, First + 1);
  if (left.sizes.empty() || right.sizes.empty() || left.elements == 0) return {};
  if (left.sizes.back() != right.sizes.end()[right.sizes.size() > 1 ? -2 : -1]) return {};
  const double columns = right.sizes.size() > 1 ? right.sizes.back() : 1;
  CostSum sum;
  sum.read(operands.first(First + 2));
  sum.move(left, left.elements / left.sizes.back() * columns);
  return sum.with_flops(2 * left.elements * columns);
}

/// Each element of the output takes one filter: the weight's elements over its first size.
OperatorCost filter_cost(const Operand& input, const Operand& weight, double output_elements, double passes) {
  if (weight.elements == 0 || output_elements <= 0 || passes == 0) return {};
  CostSum sum;
  sum.move(input, passes * input.elements);
  sum.move(weight, passes * weight.elements);
  sum.move(weight, passes * output_elements);
  return sum.with_flops(passes * 2 * output_elements * weight.elements / weight.sizes[0]);
}

/// The output's size needs the stride, padding and dilation, whose values are recorded from PyTorch 2.1 on.
template <std::size_t Stride, std::size_t Padding, std::size_t Dilation>
OperatorCost convolution_cost(Operands operands) {
  const Operand &input = operand_at(operands, 0), &weight = operand_at(operands, 1);
  if (input.sizes.size() < 3 || input.sizes.size() != weight.sizes.size()) return {};
  double output = input.sizes[0] * weight.sizes[0];
  for (std::size_t axis = 2; axis < input.sizes.size(); ++axis) {
    const auto setting = [&](std::size_t operand) {
      const std::vector<double>& values = operand_at(operands, operand).value;
      return values.empty() ? 0 : values[std::min(axis - 2, values.size() - 1)];
    };
    if (setting(Stride) <= 0) return {};
    const double reach = setting(Dilation) * (weight.sizes[axis] - 1) + 1;
    const double slack = input.sizes[axis] + 2 * setting(Padding) - reach;
    if (slack < 0) return {};
    output *= std::floor(slack / setting(Stride)) + 1;
  }
  return filter_cost(input, weight, output, 1);
}

/// Of the output's gradient, the input and the weight. Its last operand says which gradients are wanted.
/// Where values are not recorded, both are taken to be, as they are in every layer but the first.
OperatorCost convolution_backward_cost(Operands operands) {
  constexpr std::size_t kTransposed = 7, kWanted = 10;
  const Operand &gradient = operand_at(operands, 0), &input = operand_at(operands, 1),
                &weight = operand_at(operands, 2);
  if (gradient.sizes.size() < 2 || weight.sizes.empty()) return {};
  const std::vector<double>& wanted = operand_at(operands, kWanted).value;
  const bool transposed =
      operand_at(operands, kTransposed).value == std::vector{1.0} || gradient.sizes[1] != weight.sizes[0];
  return filter_cost(transposed ? gradient : input, weight, (transposed ? input : gradient).elements,
                     wanted.size() < 2 ? 2 : wanted[0] + wanted[1]);
}

/// A transposed convolution, as the gradient of a convolution's input is: each element of the input takes one
/// filter. Without the output's size, the bytes are not known.
template <std::size_t Input>
OperatorCost transposed_cost(Operands operands) {
  const Operand &input = operand_at(operands, Input), &weight = operand_at(operands, Input + 1);
  return weight.sizes.empty()
             ? OperatorCost{}
             : OperatorCost{.flops = filter_cost(input, weight, input.elements, 1).flops, .type = input.type};
}

/// Two products over every pair of a query and a key, and five going backward. A causal mask skips half.
/// `Axis` is that of the sequence. Packed sequences have three sizes, and their lengths are not recorded.
template <std::size_t Query, std::size_t Axis, std::size_t Causal>
OperatorCost attention_cost(Operands operands) {
  constexpr bool kBackward = Query > 0;
  const Operand &query = operand_at(operands, Query), &key = operand_at(operands, Query + 1),
                &value = operand_at(operands, Query + 2);
  if (query.sizes.size() != 4 || key.sizes.size() != 4 || value.sizes.size() != 4 || query.elements == 0)
    return {};
  const std::vector<double>& causal = operand_at(operands, Causal).value;
  const bool halved = !causal.empty() && causal[0] != 0 && query.sizes[Axis] == key.sizes[Axis];
  const double pairs = query.elements / query.sizes[3] * key.sizes[Axis] / (halved ? 2 : 1);
  CostSum sum;
  for (const Operand* tensor : {&query, &key, &value, &query})
    sum.move(*tensor, (kBackward ? 2 : 1) * tensor->stored);
  return sum.with_flops(
      2 * pairs * (kBackward ? 3 * query.sizes[3] + 2 * value.sizes[3] : query.sizes[3] + value.sizes[3]));
}

/// Reads every input and writes one result for each element, with about one operation for each.
OperatorCost pointwise_cost(Operands operands) {
  const double elements = broadcast_elements(operands);
  CostSum sum;
  sum.read(operands);
  sum.move(largest_of(operands), elements);
  return sum.with_flops(elements);
}

/// A normalization's other inputs are small, and they are not broadcast from the last axis.
OperatorCost rowwise_cost(Operands operands) {
  constexpr double kFlopsForEach = 5;  // Two sums over the row, and a shift, a scale and one more for each.
  const Operand& largest = largest_of(operands);
  CostSum sum;
  sum.read(operands);
  sum.move(largest, largest.elements);
  return sum.with_flops(kFlopsForEach * largest.elements);
}

/// The result is small beside the input.
OperatorCost reduction_cost(Operands operands) {
  CostSum sum;
  sum.read(operands.first(1));
  return sum.with_flops(operands[0].elements);
}

/// Writes the first operand without reading it.
OperatorCost overwrite_cost(Operands operands) {
  CostSum sum;
  sum.read(operands);
  return sum.with_flops(0);
}

OperatorCost join_cost(Operands operands) {
  CostSum sum;
  sum.move(operands[0], 2 * operands[0].elements);
  return sum.with_flops(0);
}

struct CostRule {
  std::string_view names;  ///< With a space on each side, and without "aten::" or a last underscore.
  OperatorCost (*cost)(Operands);
};

// Only operators that launch kernels themselves are here: linear and matmul, for two, call one of these.
constexpr CostRule kCostRules[] = {
    {" mm bmm mv dot _scaled_mm _int_mm ", product_cost<0>},
    {" addmm baddbmm addmv _addmm_activation ", product_cost<1>},
    {" cudnn_convolution ", convolution_cost<3, 2, 4>},
    {" _conv_depthwise2d conv_depthwise3d ", convolution_cost<4, 5, 6>},
    {" convolution_backward ", convolution_backward_cost},
    {" cudnn_convolution_transpose ", transposed_cost<0>},
    {" cudnn_convolution_backward_input ", transposed_cost<1>},
    {" _flash_attention_forward ", attention_cost<0, 1, 8>},
    {" _flash_attention_backward ", attention_cost<1, 1, 11>},
    {" _efficient_attention_forward ", attention_cost<0, 1, 9>},
    {" _efficient_attention_backward ", attention_cost<1, 1, 14>},
    {" _scaled_dot_product_cudnn_attention ", attention_cost<0, 2, 6>},
    {" _scaled_dot_product_cudnn_attention_backward ", attention_cost<1, 2, 14>},
    {" _cudnn_attention_forward ", attention_cost<0, 2, 10>},
    {" _cudnn_attention_backward ", attention_cost<1, 2, 14>},
    {" add sub rsub mul div neg abs pow sqrt rsqrt reciprocal exp log log1p sin cos tanh sigmoid erf relu"
     " clamp clamp_min clamp_max threshold leaky_relu elu gelu silu mish softplus hardtanh hardswish"
     " hardsigmoid addcmul addcdiv lerp where masked_fill maximum minimum tril triu native_dropout"
     " threshold_backward leaky_relu_backward elu_backward gelu_backward silu_backward mish_backward"
     " softplus_backward hardtanh_backward hardswish_backward hardsigmoid_backward tanh_backward"
     " sigmoid_backward native_dropout_backward mse_loss_backward ",
     pointwise_cost},
    {" _softmax _log_softmax _softmax_backward_data _log_softmax_backward_data native_layer_norm"
     " native_layer_norm_backward native_group_norm native_group_norm_backward native_batch_norm"
     " native_batch_norm_backward cudnn_batch_norm cudnn_batch_norm_backward _fused_rms_norm"
     " _fused_rms_norm_backward ",
     rowwise_cost},
    {" sum mean prod amax amin argmax argmin max min var std var_mean norm linalg_vector_norm all any ",
     reduction_cost},
    {" copy fill ", overwrite_cost},
    {" cat _cat ", join_cost},
};

}  // namespace

OperatorCost operator_cost(std::string_view name, Operands operands) {
  constexpr std::string_view kSpace = "aten::";
  if (!name.starts_with(kSpace) || operands.empty() || largest_of(operands).elements == 0) return {};
  name.remove_prefix(kSpace.size());
  if (name.ends_with('_')) name.remove_suffix(1);
  const std::string word = sformat(" {} ", name);
  const auto* const rule =
      std::ranges::find_if(kCostRules, [&](const CostRule& each) { return contains(each.names, word); });
  const OperatorCost cost = rule != std::end(kCostRules) ? rule->cost(operands) : OperatorCost{};
  // No GPU holds this many elements or does this much in one call, so such sizes are damage.
  constexpr double kMostElements = 1e13, kMostFlops = 1e18;
  return cost.elements < kMostElements && cost.flops >= 0 && cost.flops < kMostFlops ? cost : OperatorCost{};
}

bool is_backward_node(std::string_view name) { return contains_any(name, {"Backward", "autograd::"}); }

}  // namespace stepscope
