#include "agent/collectors/host/python_code.h"

#include <algorithm>
#include <cstring>

#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// A path has at most 4,096 bytes. Generated modules have line tables of a megabyte.
constexpr std::uint64_t kLongestString = 4096, kLongestLineTable = 4 << 20;
/// Code that is made in a loop is gone again within the first. The second is for a module's body, which lives
/// only while it is imported, and for an address that has been used before.
constexpr Duration kCodeProvenAfter = 100ms, kShortLivedCodeProvenAfter = 10s;
constexpr Duration kLongestTrust = 2s;
constexpr int kInstructionBytes = 2;

bool is_trusted(const PythonCode& code, Instant now) {
  const Duration age = code.checked - code.first_seen;
  const bool proven = age >= (code.short_lived ? kShortLivedCodeProvenAfter : kCodeProvenAfter);
  return now - code.checked <= (proven ? std::min(age / 2, kLongestTrust) : Duration{});
}

std::size_t bytes_held(const PythonCode& code) {
  return sizeof code + sizeof *code.function + code.function->file.size() + code.function->name.size() +
         code.lines.capacity() * sizeof(LineRun);
}

void add_run(std::vector<LineRun>& runs, int bytes, int line) {
  const int start = runs.empty() ? 0 : runs.back().end;
  if (!runs.empty() && runs.back().line == line) runs.pop_back();
  runs.push_back({start + bytes, line});
}

/// 3.10 has pairs of bytes: a length, and a change of line. Instructions with no line keep the one before.
std::vector<LineRun> runs_from_pairs(std::string_view table, int line) {
  constexpr int kNoLine = -128;
  std::vector<LineRun> runs;
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    const auto change = static_cast<std::int8_t>(table[at + 1]);
    if (change != kNoLine) line = static_cast<int>(std::int64_t{line} + change);
    add_run(runs, static_cast<std::uint8_t>(table[at]), line);
  }
  return runs;
}

/// Six bits to a byte, the lowest first, and the sign in the lowest of all.
std::int64_t signed_varint(std::string_view bytes) {
  constexpr std::size_t kMostBytes = 6;
  std::int64_t value = 0;
  for (std::size_t at = 0; at < std::min(bytes.size(), kMostBytes); ++at) {
    value |= std::int64_t{bytes[at] & 0x3F} << (6 * at);
    if ((bytes[at] & 0x40) == 0) break;
  }
  return value % 2 == 0 ? value / 2 : -(value / 2);
}

/// From 3.11 on, only an entry's first byte has its top bit set. It holds the entry's form and its length.
std::vector<LineRun> runs_from_entries(std::string_view table, int line) {
  std::vector<LineRun> runs;
  for (std::size_t at = 0; at < table.size(); ++at) {
    const int first = static_cast<std::uint8_t>(table[at]), form = (first >> 3) & 0xF;
    if (first < 0x80) continue;
    const bool near = form == 11 || form == 12, far = form == 13 || form == 14;
    line = static_cast<int>(line + (near ? form - 10 : far ? signed_varint(table.substr(at + 1)) : 0));
    add_run(runs, ((first & 7) + 1) * kInstructionBytes, line);
  }
  return runs;
}

/// `width` is the bytes of each character.
std::string utf8_of(std::string_view characters, std::size_t width) {
  std::string text;
  for (std::size_t at = 0; at < characters.size(); at += width) {
    std::uint32_t point = 0;
    std::memcpy(&point, &characters[at], width);
    const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text += static_cast<char>(more == 0 ? point : (0xFF80U >> more) | (point >> (6 * more)));
    for (int left = more; left-- > 0;) text += static_cast<char>(0x80U | ((point >> (6 * left)) & 0x3FU));
  }
  return valid_utf8(text);
}

}  // namespace

/// The beginning of an object. It holds every field that is read, and often all of the contents.
struct CodeCache::ObjectHead {
  Address address = 0;
  std::size_t size = 0;
  std::array<char, 320> bytes{};

  template <class Value = Address>
  Value field(int offset) const {
    Value value{};
    std::memcpy(&value, &bytes[offset], sizeof value);
    return value;
  }
};

std::optional<CodeCache::ObjectHead> CodeCache::head_of(Address object, Address type) {
  constexpr std::size_t kPageBytes = 4096;
  ObjectHead head{.address = object};
  // A small object may end its mapping.
  for (const std::size_t size :
       {head.bytes.size(), std::min(head.bytes.size(), kPageBytes - object % kPageBytes)})
    if (head.size == 0 && memory_.read(object, std::span(head.bytes).first(size))) head.size = size;
  return head.size > 0 && head.field(image_.layout.object.type) == type ? std::optional(head) : std::nullopt;
}

std::optional<std::string> CodeCache::contents(const ObjectHead& head, int offset, std::uint64_t size) {
  if (offset + size <= head.size) return std::string(head.bytes.data() + offset, size);
  std::string text(size, '\0');
  return memory_.read(head.address + offset, text) ? std::optional(text) : std::nullopt;
}

std::optional<std::string> CodeCache::string_at(Address address) {
  const auto head = head_of(address, image_.string_type);
  if (!head) return std::nullopt;
  const auto& at = image_.layout.string;
  const auto flags = head->field<std::uint32_t>(at.flags);
  const std::uint64_t length = head->field(image_.layout.object.size), width = (flags >> at.kind_bit) & 7U;
  const bool compact = ((flags >> at.compact_bit) & 1U) != 0, ascii = ((flags >> at.ascii_bit) & 1U) != 0;
  if (!compact || length > kLongestString || (width != 1 && width != 2 && width != 4)) return std::nullopt;
  const auto characters = contents(*head, ascii ? at.ascii : at.other, length * width);
  return characters ? std::optional(utf8_of(*characters, width)) : std::nullopt;
}

std::optional<std::string> CodeCache::bytes_at(Address address) {
  const auto& at = image_.layout.object;
  const auto head = head_of(address, image_.bytes_type);
  if (!head || head->field(at.size) > kLongestLineTable) return std::nullopt;
  return contents(*head, at.bytes, head->field(at.size));
}

PythonCode* CodeCache::find(Address address, Instant now) {
  const auto known = codes_.find(address);
  if (known != codes_.end() && is_trusted(known->second, now)) return &known->second;
  const auto head = head_of(address, image_.code_type);
  if (!head) return nullptr;
  const auto& at = image_.layout.code;
  const auto file = string_at(head->field(at.file)), name = string_at(head->field(at.name));
  const auto table = bytes_at(head->field(at.lines));
  if (!file || !name || !table) return nullptr;

  const int first_line = head->field<int>(at.first_line);
  const std::hash<std::string> hash;
  const std::uint64_t function = mixed(hash(*file), hash(*name));
  const std::uint64_t digest = mixed(mixed(function, first_line), hash(*table));
  const bool reused = known != codes_.end();
  PythonCode& code = codes_[address];
  if (!reused || code.digest != digest) {
    code = {.function = std::make_shared<PythonFunction>(PythonFunction{*file, *name, function}),
            .first_line = first_line,
            .lines = (at.bytecode == 0 ? runs_from_pairs : runs_from_entries)(*table, first_line),
            .bytecode = address + at.bytecode,
            .digest = digest,
            .first_seen = now,
            .short_lived = reused || *name == "<module>"};
    bytes_ += bytes_held(code);
    last_addition_ = now;
  }
  code.checked = now;
  return &code;
}

/// The copies are listed after their number. A position lies in the last one that begins before it.
Address CodeCache::copy_around(Address code, Address position) {
  constexpr std::uint64_t kMostCopies = 1024;
  const Address list = memory_.pointer(code + image_.layout.code.copies);
  std::vector<Address> copies(std::min(memory_.pointer(list), kMostCopies));
  if (!memory_.read(list + sizeof list,
                    {reinterpret_cast<char*>(copies.data()), copies.size() * sizeof list}))
    return 0;
  Address nearest = 0;
  for (const Address copy : copies)
    if (copy <= position) nearest = std::max(nearest, copy);
  return nearest;
}

std::optional<int> CodeCache::line_at(PythonCode& code, Address address, Address position) {
  // Tools that rewrite bytecode can leave the table empty.
  if (code.lines.empty()) return code.first_line;
  const auto offset = [&] {
    return image_.layout.code.bytecode == 0
               ? static_cast<std::int64_t>(static_cast<int>(position)) * kInstructionBytes
               : static_cast<std::int64_t>(position - code.bytecode);
  };
  // A frame that has yet to start stands just before its first instruction.
  const auto inside = [&] { return offset() >= -kInstructionBytes && offset() < code.lines.back().end; };
  if (!inside() && image_.layout.code.copies != 0) code.bytecode = copy_around(address, position);
  if (!inside()) return std::nullopt;
  return std::ranges::upper_bound(code.lines, offset(), {}, &LineRun::end)->line;
}

void CodeCache::trim() {
  if (bytes_ <= most_bytes_) return;
  codes_.clear();
  bytes_ = 0;
}

}  // namespace stepscope::agent
