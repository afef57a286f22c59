#include "sink/tables/steps.h"

#include <charconv>
#include <cmath>

#include "trace/text.h"

namespace stepscope::sink {
namespace {

struct Column {
  std::string name;
  std::string_view type = "INTEGER";
};

/// In the order in which store() binds them and read() takes them.
const std::vector<Column>& columns() {
  // Never destroyed: the agent stores its last steps while static destructors run.
  static const auto* const all = [] {
    auto* list = new std::vector<Column>;
    const auto add = [&](std::string_view type, std::initializer_list<const char*> names) {
      for (const char* name : names) list->push_back({name, type});
    };
    add("INTEGER PRIMARY KEY", {"id"});
    add("INTEGER", {"device", "step", "count", "start", "end", "length_ns"});
    add("TEXT", {"source"});
    add("INTEGER", {"measured", "warmup", "slow"});
    add("TEXT", {"class", "gpu_limit"});
    for (const BudgetPart part : all_of<BudgetPart>()) list->push_back({sformat("{}_ns", name_of(part))});
    for (const IdleCause cause : all_of<IdleCause>())
      list->push_back({sformat("idle_{}_ns", name_of(cause))});
    for (const Tally tally : all_of<Tally>()) list->push_back({std::string(name_of(tally))});
    add("TEXT", {"shares", "collectives", "counters", "stacks", "replays"});
    add("INTEGER", {"job_step"});
    return list;
  }();
  return *all;
}

/// Writes a JSON array of arrays of numbers.
class ListWriter {
 public:
  void add(auto... numbers) {
    text_ += text_.size() > 1 ? ",[" : "[";
    (append(numbers), ...);
    text_.back() = ']';
  }
  std::string finish() { return std::move(text_) + ']'; }

 private:
  void append(auto number) {
    std::array<char, 32> digits;
    text_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
    text_ += ',';
  }

  std::string text_ = "[";
};

[[noreturn]] void damaged() { throw Error("a stored step is damaged"); }

/// Reads what ListWriter wrote. A general JSON parser here would double the time to load a large job.
class ListReader {
 public:
  explicit ListReader(std::string_view json) : at_(json.data()), end_(json.data() + json.size()) {
    if (at_ != end_) ++at_;
  }

  std::size_t size() const {
    const std::string_view rest(at_, end_);
    std::size_t count = 0;
    for (std::size_t at = rest.find('['); at != rest.npos; at = rest.find('[', at + 1)) ++count;
    return count;
  }

  /// Reads the first numbers of the next inner array; false when there is none.
  bool next(auto&... numbers) {
    while (at_ != end_ && *at_ != '[') ++at_;
    if (at_ == end_) return false;
    ((pass_separator(), take(numbers)), ...);
    return true;
  }

 private:
  void pass_separator() {
    if (end_ - at_ < 2 || (*at_ != '[' && *at_ != ',')) damaged();
    ++at_;
  }

  /// At a third of the cost of from_chars, since it lets a number that is too large wrap.
  template <std::integral Number>
  void take(Number& number) {
    const bool negative = *at_ == '-';
    const char* const first = at_ + (negative ? 1 : 0);
    const char* next = first;
    std::uint64_t value = 0;
    for (; next != end_ && *next >= '0' && *next <= '9'; ++next) value = value * 10 + (*next - '0');
    if (next == first) damaged();
    number = static_cast<Number>(negative ? -value : value);
    at_ = next;
  }

  void take(float& number) {
    const auto [next, error] = std::from_chars(at_, end_, number);
    if (error == std::errc::invalid_argument) damaged();
    at_ = next;
  }

  const char *at_, *end_;
};

std::string encode_collectives(const Step& step, const NameToFile& to_file) {
  ListWriter list;
  for (const Collective& each : step.collectives)
    list.add((each.start - step.start).count(), (each.end - each.start).count(), each.exposed.count(),
             to_file(each.kernel), to_file(each.operation), each.stream,
             static_cast<std::int64_t>(each.communicator), static_cast<std::int64_t>(each.bytes));
  return list.finish();
}

std::string encode_counters(const std::vector<CounterMean>& counters) {
  ListWriter list;
  for (const CounterMean& each : counters)
    if (std::isfinite(each.value) && std::isfinite(each.samples))
      list.add(static_cast<int>(each.counter), each.value, each.samples);
  return list.finish();
}

std::string encode_replays(const std::vector<Replay>& replays) {
  ListWriter list;
  for (const Replay& each : replays)
    list.add(each.plan.tried, each.plan.combined, each.applied, static_cast<int>(each.limit),
             each.length.count(), each.lost.count());
  return list.finish();
}

std::vector<Replay> decode_replays(std::string_view json) {
  ListReader list(json);
  std::vector<Replay> replays;
  ReplayPlan plan;
  Remedies applied = 0;
  std::size_t limit = 0;
  for (std::int64_t length = 0, lost = 0; list.next(plan.tried, plan.combined, applied, limit, length, lost);)
    replays.push_back({plan, applied,
                       limit < kCountOf<StepClass> ? static_cast<StepClass>(limit) : StepClass::unknown,
                       Duration{length}, Duration{lost}});
  return replays;
}

template <class E>
std::vector<std::optional<E>> enum_of_file(const Database& database, std::string_view kind) {
  std::vector<std::optional<E>> values(256);
  Statement rows =
      database.prepare("SELECT id, name FROM STEPSCOPE_ENUMS WHERE kind = ? AND id BETWEEN 0 AND 255");
  for (rows.with(kind); rows.next();) values[rows.integer(0)] = parse_enum<E>(rows.text(1));
  return values;
}

}  // namespace

std::string step_table_sql() {
  std::string list;
  for (const auto& [name, type] : columns())
    list += sformat("{}\n  {} {}", list.empty() ? "" : ",", name, type);
  return sformat("CREATE TABLE STEPSCOPE_STEPS ({})", list);
}

std::string encode_shares(const std::vector<Share>& shares, const NameToFile& to_file) {
  ListWriter list;
  for (const Share& share : shares)
    list.add(static_cast<int>(share.topic), to_file(share.name), share.count, share.time.count());
  return list.finish();
}

std::string encode_stacks(const StackShares& stacks, const NameToFile& to_file) {
  ListWriter list;
  for (const StackShare& each : stacks)
    list.add(static_cast<int>(each.occasion), to_file(each.stack), static_cast<int>(each.reason),
             each.workers, each.samples, each.time.count());
  return list.finish();
}

StepEncoder::StepEncoder(const Database& database, NameToFile to_file)
    : insert_(database.prepare("REPLACE INTO STEPSCOPE_STEPS VALUES " + placeholders(columns().size()))),
      to_file_(std::move(to_file)) {}

std::int64_t StepEncoder::store(std::optional<std::int64_t> id, int device, const Step& step) {
  const std::array lists{encode_shares(step.shares, to_file_), encode_collectives(step, to_file_),
                         encode_counters(step.counters), encode_stacks(step.stacks, to_file_),
                         encode_replays(step.replays)};
  int column = 0;
  const auto put = [&](const auto&... values) { (insert_.bind(++column, values), ...); };
  const auto put_measured = [&](std::int64_t amount) {
    step.measured || amount != 0 ? put(amount) : put(std::nullopt);
  };
  insert_.with();
  put(id, device, step.index, step.count, to_ns(step.start), to_ns(step.end), step.length.count(),
      name_of(step.source), step.measured, step.warmup, step.slow, name_of(step.step_class),
      name_of(step.limit));
  for (const Duration time : step.budget.values) put_measured(time.count());
  for (const Duration time : step.idle.values) put_measured(time.count());
  for (const std::int64_t amount : step.tallies.values) put_measured(amount);
  put(lists[0], lists[1], lists[2], lists[3], lists[4], step.job_step);
  insert_.next();
  return std::ssize(lists[0]) + std::ssize(lists[1]) + std::ssize(lists[2]) + std::ssize(lists[3]) +
         std::ssize(lists[4]);
}

StepDecoder::StepDecoder(const Database& database, NameFromFile from_file)
    : database_(database),
      from_file_(std::move(from_file)),
      topics_(enum_of_file<Topic>(database, "topic")),
      counters_(enum_of_file<Counter>(database, "counter")),
      occasions_(enum_of_file<Occasion>(database, "occasion")),
      reasons_(enum_of_file<HostReason>(database, "reason")) {}

void StepDecoder::read(std::string_view tail, const std::function<void(StoredStep&)>& each) const {
  std::vector<std::string_view> wanted;
  for (const Column& column : columns()) wanted.push_back(column.name);
  Statement row = database_.select("STEPSCOPE_STEPS", wanted, tail);
  while (row.next()) {
    int column = 0;
    const auto integer = [&] { return row.integer(column++); };
    const auto text = [&] { return row.text(column++); };
    StoredStep stored{.id = integer(), .device = static_cast<int>(integer())};
    Step& step = stored.step;
    step.index = integer();
    step.count = integer();
    step.start = at_ns(integer());
    step.end = at_ns(integer());
    step.length = Duration{integer()};
    step.source = parse_enum<StepSource>(text()).value_or(StepSource::period);
    step.measured = integer() != 0;
    step.warmup = integer() != 0;
    step.slow = integer() != 0;
    step.step_class = parse_enum<StepClass>(text()).value_or(StepClass::unknown);
    step.limit = parse_enum<GpuLimit>(text()).value_or(GpuLimit::unknown);
    for (Duration& time : step.budget.values) time = Duration{integer()};
    for (Duration& time : step.idle.values) time = Duration{integer()};
    for (std::int64_t& amount : step.tallies.values) amount = integer();
    step.shares = decode_shares(text());
    step.collectives = decode_collectives(text(), step.start);
    step.counters = decode_counters(text());
    step.stacks = decode_stacks(text());
    step.replays = decode_replays(text());
    if (!row.is_null(column)) step.job_step = integer();
    each(stored);
  }
}

std::vector<Share> StepDecoder::decode_shares(std::string_view json) const {
  ListReader list(json);
  std::vector<Share> shares;
  shares.reserve(list.size());
  std::uint8_t topic = 0;
  for (std::int64_t name = 0, count = 0, time = 0; list.next(topic, name, count, time);)
    if (topics_[topic]) shares.push_back({*topics_[topic], from_file_(name), count, Duration{time}});
  normalize(shares);
  return shares;
}

StackShares StepDecoder::decode_stacks(std::string_view json) const {
  ListReader list(json);
  StackShares stacks;
  std::uint8_t occasion = 0, reason = 0;
  std::uint16_t workers = 0;
  for (std::int64_t stack = 0, samples = 0, time = 0;
       list.next(occasion, stack, reason, workers, samples, time);)
    if (occasions_[occasion] && samples > 0 && time >= 0)
      stacks.push_back({from_file_(stack), *occasions_[occasion],
                        reasons_[reason].value_or(HostReason::unknown), workers, samples, Duration{time}});
  normalize(stacks);
  return stacks;
}

std::vector<Collective> StepDecoder::decode_collectives(std::string_view json, Time step_start) const {
  ListReader list(json);
  std::vector<Collective> collectives;
  collectives.reserve(list.size());
  std::int64_t offset = 0, length = 0, exposed = 0, kernel = 0, operation = 0, communicator = 0, bytes = 0;
  std::uint32_t stream = 0;
  while (list.next(offset, length, exposed, kernel, operation, stream, communicator, bytes)) {
    const Time start = step_start + Duration{offset};
    collectives.push_back({.start = start,
                           .end = start + Duration{length},
                           .exposed = Duration{exposed},
                           .kernel = from_file_(kernel),
                           .operation = from_file_(operation),
                           .stream = stream,
                           .communicator = static_cast<std::uint64_t>(communicator),
                           .bytes = static_cast<std::uint64_t>(bytes)});
  }
  return collectives;
}

std::vector<CounterMean> StepDecoder::decode_counters(std::string_view json) const {
  ListReader list(json);
  std::vector<CounterMean> means;
  std::uint8_t counter = 0;
  for (float value = 0, samples = 0; list.next(counter, value, samples);)
    if (counters_[counter]) means.push_back({*counters_[counter], value, samples});
  return means;
}

}  // namespace stepscope::sink
