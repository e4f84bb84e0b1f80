-- wrk's script. Each of CLIENTS sends a write as soon as its last is answered, for SECONDS. Then the
-- writes in flight are awaited, so that none is cut off, and every reply is printed.
--
--   wrk --threads 1 --connections CLIENTS --script clients.lua URL -- CLIENTS SECONDS <writes
--
-- The writes are lines of a path and a body. Client c sends lines c, c + CLIENTS and so on, round and
-- round. wrk does not say which connection a reply came on, so X-Request-Id carries a write's number.
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, micros; } timeval; int gettimeofday(timeval *, void *);")

local PARKED_MS = 3600 * 1000
local time = ffi.new("timeval")
local writes, sent_ms, replies = {}, {}, {}
-- The numbers of the writes that are due, and how many of them no connection has claimed yet.
local due, unclaimed = {}, 0
local clients, active, duration_ms, start_ms

local function now_ms()
  ffi.C.gettimeofday(time, nil)
  return tonumber(time.seconds) * 1000 + tonumber(time.micros) / 1000
end

local function fail(reason)
  io.stderr:write(reason, "\n")
  os.exit(1)
end

local function schedule(number)
  table.insert(due, number)
  unclaimed = unclaimed + 1
end

function init(args)
  clients, duration_ms = tonumber(args[1]), tonumber(args[2]) * 1000
  for line in io.lines() do
    table.insert(writes, { line:match("(%S+) (.*)") })
  end
  active = clients
  for number = 0, clients - 1 do
    schedule(number)
  end
  math.randomseed(now_ms())
end

function delay()
  start_ms = start_ms or now_ms()
  if unclaimed == 0 then
    return PARKED_MS
  end
  unclaimed = unclaimed - 1
  return 0
end

function request()
  -- Before it connects, wrk asks for a request that it only parses.
  if not start_ms then
    return wrk.format()
  end
  local number = table.remove(due, 1) or fail("a connection was lost with its write unanswered")
  local path, body = unpack(writes[number % #writes + 1])
  -- Random from its first digit, as a UUID is: keys in order would be kinder to the index.
  local key = string.format("%012x-%.0f-%d", math.random() * 2 ^ 48, start_ms, number)
  wrk.headers["Idempotency-Key"], wrk.headers["X-Request-Id"] = key, number
  sent_ms[number] = now_ms()
  return wrk.format("POST", path, nil, body)
end

function response(status, headers, body)
  local at_ms = now_ms()
  local number = tonumber(headers["x-request-id"] or headers["X-Request-Id"])
    or fail("a reply has no X-Request-Id: " .. status .. " " .. body)
  local code = status >= 300 and body:match('"code":%s*"([%w_]+)"') or ""
  table.insert(replies, { number, status, code, at_ms - start_ms, at_ms - sent_ms[number] })
  if at_ms - start_ms < duration_ms then
    return schedule(number + clients)
  end
  active = active - 1
  if active == 0 then
    local REPLY = '{"number":%d,"status":%d,"code":"%s","atMs":%.2f,"tookMs":%.2f}'
    for index, reply in ipairs(replies) do
      replies[index] = REPLY:format(unpack(reply))
    end
    print(string.format('{"cpuMs":%.0f,"replies":[%s]}', os.clock() * 1000, table.concat(replies, ",")))
    os.exit(0)
  end
end
