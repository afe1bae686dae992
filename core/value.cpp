#include "core/value.h"

#include <fmt/core.h>

#include "core/envelope.h"
#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

Expr bounded(Expr size) {
  if (!size.isDataDependent()) return size;
  if (const auto upper = upperEnvelope(size)) return maximum(*upper, 0);
  const std::string name = unboundedSymbolIn(size);
  throw Undecided(
      fmt::format("a size depends on {}, which only the data decides; give its largest value with --bound {}",
                  quote(name), shellWord(name + "=N")));
}

}  // namespace

Expr Value::bytes() const {
  if (form == Form::Absent) return 0;
  if (!items.empty()) {
    Dims sizes;
    for (const Value& item : items) sizes.push_back(item.bytes());
    return sum(sizes);
  }
  Expr count = product(boundedShape());
  // The envelope of the product is tighter where dimensions move against each other, as n and total // n do.
  if (!hasExactShape()) count = minimum(count, maximum(upperEnvelope(elementCount()).value_or(count), 0));
  return bytesOf(type, count) * (form == Form::Sequence ? bounded(length) : 1);
}

Dims Value::boundedShape() const {
  Dims result;
  for (const Expr size : shape) result.push_back(bounded(size));
  return result;
}

bool Value::hasExactShape() const {
  return llvm::none_of(shape, [](Expr size) { return size.isDataDependent(); });
}

}  // namespace memplan
