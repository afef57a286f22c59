// From the JSON of a torch.profiler trace to plain values.
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "source/torch/chrome_trace.h"
#include "source/torch/json_text.h"
#include "source/torch/reader.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

/// Calls `read(key, value)` for each field of an object, as far as they can be made out.
void for_each_field(std::string_view object, auto&& read) {
  JsonCursor cursor(object);
  cursor.for_each_field(read);
  if (cursor.broken()) for_each_loose_field(object, read);
}

std::string text_of(std::string_view value) {
  std::string storage;
  return std::string(decoded(value, storage));
}

/// Takes the digits off the front of `text`, as many as cannot overflow. It costs a third of from_chars().
std::int64_t take_digits(std::string_view& text) {
  constexpr std::size_t kMostDigits = std::numeric_limits<std::int64_t>::digits10;
  std::int64_t number = 0;
  const char *at = text.data(), *const end = at + std::min(text.size(), kMostDigits);
  for (; at != end && *at >= '0' && *at <= '9'; ++at) number = 10 * number + (*at - '0');
  text.remove_prefix(static_cast<std::size_t>(at - text.data()));
  return number;
}

/// Older versions write ids as text: "25772", "stream 7".
std::optional<std::int64_t> integer_of(std::string_view value) {
  std::string_view rest = value;
  if (const std::int64_t plain = take_digits(rest); rest.empty() && !value.empty()) return plain;
  std::string_view text = unquoted(value);
  text.remove_prefix(text.rfind(' ') + 1);
  std::int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) return std::nullopt;
  return number;
}

/// Tools that merge traces may name processes rather than number them.
std::int64_t id_of(std::string_view value) {
  constexpr std::size_t kIds = 1 << 24;
  if (value.empty()) return 0;
  const std::optional<std::int64_t> number = integer_of(value);
  return number ? *number : static_cast<std::int64_t>(std::hash<std::string_view>{}(value) % kIds);
}

template <class T>
T count_of(std::string_view value) {
  return saturated<T>(static_cast<double>(integer_of(value).value_or(0)));
}

/// Small enough that a base, a start and a length add up without overflow.
constexpr double kMostMicroseconds = 3e15;

/// The usual form, which is digits with at most three more after a point. Nothing for any other.
std::optional<Duration> plain_microseconds(std::string_view token) {
  const std::size_t size = token.size();
  const std::chrono::microseconds whole{take_digits(token)};
  if (token.size() == size || static_cast<double>(whole.count()) >= kMostMicroseconds) return std::nullopt;
  if (token.empty()) return whole;
  constexpr std::array kNsInLastPlace{0, 100, 10, 1};
  const std::size_t places = token.size() - 1;
  if (token.front() != '.' || places >= kNsInLastPlace.size()) return std::nullopt;
  token.remove_prefix(1);
  const Duration fraction{take_digits(token) * kNsInLastPlace[places]};
  return token.empty() ? std::optional(whole + fraction) : std::nullopt;
}

/// Reads the two sides of the point apart: a double holds Unix time only to a quarter of a microsecond.
std::optional<Duration> microseconds_of(std::string_view value) {
  const std::string_view token = unquoted(value);
  if (const std::optional<Duration> plain = plain_microseconds(token)) return plain;
  const char *const begin = token.data(), *const end = begin + token.size();
  double number = 0;
  if (std::from_chars(begin, end, number).ec != std::errc{} || !(std::abs(number) < kMostMicroseconds))
    return std::nullopt;
  if (number < 0 || token.find_first_of("eE") != token.npos) return Duration{std::llround(number * 1e3)};
  std::int64_t whole = 0;
  double fraction = 0;
  std::from_chars(std::from_chars(begin, end, whole).ptr, end, fraction);
  return std::chrono::microseconds{whole} + Duration{std::llround(fraction * 1e3)};
}

template <class T>
T product_of(std::string_view value) {
  double product = 1;
  JsonCursor(value).for_each_item(
      [&](std::string_view item) { product = saturated<T>(product * count_of<T>(item)); });
  return static_cast<T>(product);
}

/// Before PyTorch 1.12, annotations are filed among the operators.
bool is_annotation(std::string_view name) {
  return name.starts_with("ProfilerStep") || name.starts_with("Optimizer.") || name.starts_with("nccl:") ||
         name.starts_with("enumerate(DataLoader)");
}

std::optional<TorchKind> kind_of(const ChromeEvent& event) {
  const std::string_view phase = unquoted(event.phase), category = unquoted(event.category);
  if (is_word(category, "fwdbwd") || is_word(category, "forward_backward"))
    return phase == "s" ? TorchKind::link_start : TorchKind::link_end;
  if (!is_word(phase, "X")) return std::nullopt;
  if (is_word(category, "python_function")) return TorchKind::python;
  if (is_word(category, "cpu_op") || is_word(category, "Operator"))
    return is_annotation(unquoted(event.name)) ? TorchKind::annotation : TorchKind::op;
  if (is_word(category, "cuda_runtime") || is_word(category, "cuda_driver") || is_word(category, "Runtime"))
    return TorchKind::call;
  if (category == "kernel" || category == "Kernel") return TorchKind::kernel;
  if (category == "gpu_memcpy" || category == "Memcpy") return TorchKind::copy;
  if (category == "gpu_memset" || category == "Memset") return TorchKind::memset;
  if (category == "user_annotation") return TorchKind::annotation;
  return std::nullopt;
}

void read_cuda_argument(std::string_view key, std::string_view value, TorchEvent& event) {
  if (is_word(key, "correlation")) event.correlation = integer_of(value).value_or(0);
  if (is_word(key, "device")) event.device = integer_of(value);
  if (is_word(key, "stream")) event.stream = integer_of(value);
  if (is_word(key, "bytes")) event.bytes = integer_of(value).value_or(0);
  if (is_word(key, "grid")) event.shape.blocks = product_of<std::uint32_t>(value);
  if (is_word(key, "block")) event.shape.threads = product_of<std::uint16_t>(value);
  if (is_word(key, "registers per thread")) event.shape.registers = count_of<std::uint16_t>(value);
  if (is_word(key, "shared memory")) event.shape.shared_bytes = count_of<std::uint32_t>(value);
  if (is_word(key, "Collective name")) event.collective = unquoted(value);
  if (is_word(key, "dtype")) event.element_type = unquoted(value);
  if (is_word(key, "Process Group Name")) event.group_name = unquoted(value);
  if (is_word(key, "Process Group Ranks")) event.group_ranks = unquoted(value);
  if (is_word(key, "In msg nelems")) event.elements_in = integer_of(value).value_or(0);
  if (is_word(key, "Out msg nelems")) event.elements_out = integer_of(value).value_or(0);
}

void read_host_argument(std::string_view key, std::string_view value, TorchEvent& event) {
  if (is_word(key, "Python id") || is_word(key, "Sequence number"))
    event.number = integer_of(value).value_or(-1);
  if (is_word(key, "Python parent id")) event.caller = integer_of(value).value_or(0);
  if (is_word(key, "Fwd thread id")) event.forward_thread = integer_of(value).value_or(0);
  if (is_word(key, "Input Dims") || is_word(key, "Input dims")) event.operands.sizes = value;
  if (is_word(key, "Input type")) event.operands.types = value;
  if (is_word(key, "Concrete Inputs")) event.operands.values = value;
  if (is_word(key, "Input Strides")) event.operands.strides = value;
  if (is_word(key, "Call stack")) event.call_stack = value;
}

/// The name may be kept in `storage`.
TorchEvent torch_event(const ChromeEvent& written, TorchKind kind, std::string& storage) {
  TorchEvent event{.kind = kind,
                   .name = decoded(written.name, storage),
                   .start = microseconds_of(written.start),
                   .length = is_link(kind) ? Duration{} : microseconds_of(written.length),
                   .pid = id_of(written.pid),
                   .tid = id_of(written.tid)};
  if (is_link(kind)) event.number = id_of(written.id);
  for (const auto& [key, value] : written.fields)
    kind <= TorchKind::call ? read_cuda_argument(key, value, event) : read_host_argument(key, value, event);
  return event;
}

void read_gpu(std::string_view item, TorchHeader& header) {
  int id = static_cast<int>(header.gpus.size());
  GpuInfo gpu;
  for_each_field(item, [&](std::string_view key, std::string_view value) {
    if (key == "id") id = count_of<int>(value);
    if (key == "name") gpu.name = text_of(value);
    if (key == "computeMajor") gpu.compute_major = count_of<int>(value);
    if (key == "computeMinor") gpu.compute_minor = count_of<int>(value);
    if (key == "numSms") gpu.sm_count = count_of<int>(value);
    if (key == "maxThreadsPerMultiprocessor") gpu.max_warps_per_sm = count_of<int>(value) / 32;
    if (key == "regsPerMultiprocessor") gpu.registers_per_sm = count_of<int>(value);
    if (key == "sharedMemPerMultiprocessor") gpu.shared_bytes_per_sm = count_of<int>(value);
    if (key == "totalGlobalMem") gpu.memory_bytes = integer_of(value).value_or(0);
  });
  header.gpus[id] = gpu;
}

void read_distributed_info(std::string_view info, ProcessInfo& process) {
  for_each_field(info, [&](std::string_view key, std::string_view value) {
    const std::optional<std::int64_t> number = integer_of(value);
    if (!number || *number < 0 || *number > std::numeric_limits<int>::max()) return;
    if (key == "rank" && !process.rank) process.rank = static_cast<int>(*number);
    if (key == "world_size" && !process.world_size) process.world_size = static_cast<int>(*number);
  });
}

/// Reads fields until the list of events, and steps into it. False at the end of the file, or if no field
/// that marks a trace comes within `most` bytes. Versions differ in which fields they put after the events.
bool read_until_events(ChromeTrace& trace, TorchHeader& header, std::uint64_t most = UINT64_MAX) {
  constexpr auto kKeys =
      std::to_array<std::string_view>({"traceEvents", "schemaVersion", "deviceProperties", "distributedInfo",
                                       "host_name", "baseTimeNanoseconds"});
  for (std::optional<std::string_view> key; (key = trace.find_field(kKeys, most)); most = UINT64_MAX) {
    if (key == "traceEvents") {
      if (trace.open_events()) return true;
    } else if (key == "deviceProperties") {
      JsonCursor(trace.value()).for_each_item([&](std::string_view gpu) { read_gpu(gpu, header); });
    } else if (key == "distributedInfo") {
      read_distributed_info(trace.value(), header.process);
    } else if (key == "host_name") {
      header.process.host = text_of(trace.value());
    } else if (key == "baseTimeNanoseconds") {
      const Duration base{integer_of(trace.value()).value_or(0)};
      if (base > Duration{} && to_ms(base) * 1e3 < kMostMicroseconds) header.base = base;
    }
  }
  return false;
}

void open_events(ChromeTrace& trace, const ByteStream& bytes, TorchHeader& header, std::uint64_t most) {
  if (trace.is_list() ? contains(bytes.head(), "\"ph\"") && trace.open_events()
                      : read_until_events(trace, header, most))
    return;
  if (!trace.ends_well() && contains_any(bytes.head(), {"\"deviceProperties\"", "\"distributedInfo\""}))
    throw Error(kJsonCutShort);
  throw ForeignFile("this JSON is not a torch.profiler trace: it has no traceEvents");
}

/// The profiler of JAX and TensorFlow writes the same format, with processes named after XLA's devices.
bool names_an_xla_device(const ChromeEvent& event) {
  return unquoted(event.name) == "process_name" && contains_any(event.arguments, {"/device:", "/host:CPU"});
}

}  // namespace

TorchHeader read_torch_events(ByteStream& bytes, const std::function<bool(const TorchEvent&)>& visit) {
  ChromeTrace trace(bytes);
  TorchHeader header;
  open_events(trace, bytes, header, UINT64_MAX);
  bool has_gpu_work = false, from_xla = false;
  std::string storage;
  for (ChromeEvent written; trace.next_event(written);) {
    const std::optional<TorchKind> kind = kind_of(written);
    if (written.unreadable) {
      ++header.unreadable_events;
    } else if (!kind) {
      from_xla = from_xla || names_an_xla_device(written);
    } else {
      const TorchEvent event = torch_event(written, *kind, storage);
      // A launch counts, so that a trace which lost all its kernels is judged for what it is.
      has_gpu_work =
          has_gpu_work || on_gpu(*kind) || (*kind == TorchKind::call && contains(event.name, "Launch"));
      if (!visit(event)) return header;
    }
  }
  if (read_until_events(trace, header))
    throw Error(
        "it holds the traces of several processes, one after another: give each as a file of its own");
  if (!trace.ends_well()) throw Error(kJsonCutShort);
  if (has_gpu_work) return header;
  if (from_xla)
    throw ForeignFile(
        "it is a trace from JAX's or TensorFlow's profiler, which stepscope does not read: "
        "record the job with stepscope run, or with nsys");
  if (header.unreadable_events > 0)
    throw Error("the JSON is damaged, and none of the events that can be read is GPU work");
  throw NoGpuWork("the trace has no GPU work: give torch.profiler ProfilerActivity.CUDA in its activities");
}

TorchPreview preview_torch_trace(ByteStream& bytes) {
  // Other programs' JSON can be of any size, and a trace starts with one of its own fields.
  constexpr std::uint64_t kMostUnknownBytes = 1 << 20;
  // Before the first timed event come only the names of processes and threads.
  constexpr int kMostUntimedEvents = 10'000;
  ChromeTrace trace(bytes);
  TorchHeader header;
  open_events(trace, bytes, header, kMostUnknownBytes);
  std::optional<Duration> first;
  ChromeEvent event;
  for (int untimed = 0; first <= Duration{} && untimed < kMostUntimedEvents && trace.next_event(event);
       ++untimed)
    first = microseconds_of(event.start);

  // Kineto's base is at most three months back. Older versions have none, and count from 1970.
  constexpr Duration kLongestSinceBase = 24h * 366;
  const bool base_comes_last = header.base == Duration{} && first < kLongestSinceBase;
  // A trace that was taken on demand has its rank at the end too, but that is not worth unpacking it for.
  if (base_comes_last || (!header.process.rank && !bytes.packed())) {
    trace.skip_to_tail();
    read_until_events(trace, header);
  }
  return {header.process, first > Duration{} ? std::optional(header.base + *first) : std::nullopt};
}

}  // namespace stepscope::source
