-- KEYS[1] holds the units left, or the mark of the buyer who has gone to find out.
local quantity, mark, life_ms = ARGV[1], ARGV[2], ARGV[3]

local stored = redis.call("GET", KEYS[1])
if not stored then
  redis.call("SET", KEYS[1], mark, "PX", life_ms)
  return "scout"
end
local left = tonumber(stored)
if not left then
  return "uncounted"
end
if left < tonumber(quantity) then
  return stored
end
redis.call("DECRBY", KEYS[1], quantity)
return "counted"
