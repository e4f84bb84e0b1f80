-- A restock deletes the scout's mark, so a count from before it is never stored. The life of the
-- count began with the mark, before the database was read.
local mark, available = ARGV[1], ARGV[2]

if redis.call("GET", KEYS[1]) == mark then
  redis.call("SET", KEYS[1], available, "KEEPTTL")
end
return 0
