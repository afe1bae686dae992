#include "planner/buckets/bucket_space.h"

namespace memplan {

BucketSpace::BucketSpace(const Domain& domain, BucketAxes axes)
    : shapes_(domain), axes_(axes), batch_(domain.find(AxisRole::Batch)), box_(domain.box()) {}

void BucketSpace::pin(Box& box, Extent bucket, int64_t batch) const {
  box[axes_.height] = Interval::of(bucket.height);
  if (axes_.width) box[*axes_.width] = Interval::of(bucket.width);
  if (batch_) box[*batch_] = Interval::of(batch);
}

bool BucketSpace::othersVary() const {
  Box box = box_;
  pin(box, {}, 1);
  return lowerCorner(box) != upperCorner(box);
}

std::optional<Extent> BucketSpace::padded(Extent size) const {
  const auto height = heights().atOrAbove(size.height);
  const auto width = widths().atOrAbove(size.width);
  return height && width ? std::optional(Extent{*height, *width}) : std::nullopt;
}

bool BucketSpace::accepts(Extent bucket) const {
  return domain().constraints.empty() || shape(bucket, batches().hull().lo);
}

Domain BucketSpace::part(Extent bucket, int64_t batch) const {
  Domain part = domain().within(axes_.height, Interval::of(bucket.height));
  if (axes_.width) part = part.within(*axes_.width, Interval::of(bucket.width));
  return batch_ ? part.within(*batch_, {0, batch}) : part;
}

std::optional<Point> BucketSpace::shape(Extent bucket, int64_t batch, const Point* like) const {
  size_t tries = 256;
  Box box = box_;
  for (size_t i = 0; like != nullptr && i < box.size(); ++i) box[i].hi = (*like)[i];
  pin(box, bucket, batch);
  return shapes_.findIn(std::move(box), tries);
}

Point BucketSpace::corner(Extent bucket, int64_t batch) const {
  Box box = box_;
  pin(box, bucket, batch);
  return upperCorner(box);
}

}  // namespace memplan
