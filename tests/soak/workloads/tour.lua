-- Goes through much of the language and its library. Nothing depends on an address or the time.
local words = {}
for word in ("the quick brown fox jumps over the lazy dog "):rep(40):gmatch("%a+") do
  words[#words + 1] = word:upper():reverse() .. #words % 17
end
table.sort(words, function(one, other) return one > other end)
table.insert(words, 3, table.remove(words))
print(#table.concat(words, ","), table.unpack(table.move(words, 1, 3, 2, {}), 2, 4))
print(("%5d %-8s %.3f %q %x %g"):format(42, "left", math.pi, "a\nb", 255, 1e100))
print(("key = (a(b)c) 12.5"):find("(%w+)%s*=%s*(%b())"), (("hello"):gsub("l+", { ll = "LL" })))
print(string.unpack("<i4zd", string.pack("<i4zd", -7, "zero", 2.5)))
print(utf8.char(228, 8364), utf8.len("äöü"), utf8.codepoint("€"), tonumber("0x1p4"), tonumber("z", 36))

local Vector = {}
Vector.__index = Vector
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(one, other) return vector(one.x + other.x, one.y + other.y) end
function Vector.__eq(one, other) return one.x == other.x end
function Vector.__lt(one, other) return one.x < other.x end
function Vector.__call(self, ...) return select("#", ...), self.x end
function Vector.__tostring(self) return "(" .. self.x .. ", " .. self.y .. ")" end
function Vector.__close(self) self.x = nil end
do
  local sum <close> = vector(0, 0.5) + vector(3, 4)
  print(tostring(sum), sum == vector(3, 0), sum < vector(9, 9), sum(1, nil, 3))
end

local function primes(limit)
  return coroutine.wrap(function()
    local composite = {}
    for number = 2, limit do
      if composite[number] then goto next end
      coroutine.yield(number)
      for multiple = number * number, limit, number do composite[multiple] = true end
      ::next::
    end
  end)
end
local hash, mean = 0, 0.0
for prime in primes(3000) do
  hash = (hash << 5 ~ hash >> 3 | prime & 7) % 1000003 + prime // 3
  mean = mean + math.sqrt(prime) / 2 ^ 4 - math.floor(-prime / 7)
end
repeat hash = hash - 9973 until hash <= 0 or not mean
print(hash, mean, math.max(1, 2.5), math.fmod(7, -3), math.tointeger(8.0))

print(pcall(function() return nil + 1 end))
print(pcall(function() local record = {}; return record.field.inner end))
print(pcall(string.rep))
print(xpcall(error, debug.traceback, "on purpose"))
print(coroutine.resume(coroutine.create(function() error("in a coroutine") end)))
print(load("for = 1"), load("return 'unfinished"), load("return [[long]], '\\x41\\u{42}' --[[ comment ]]")())
print(load(string.dump(function(n) return n * 2.5, "kept" end), "dumped", "b")(4))

local finalised, weak = 0, setmetatable({}, { __mode = "v" })
for _, mode in ipairs({ "generational", "incremental" }) do
  collectgarbage(mode)
  for index = 1, 5000 do
    weak[index % 50] = setmetatable({ tostring(index) }, { __gc = function() finalised = finalised + 1 end })
  end
end
collectgarbage()
local file = io.tmpfile()
file:write(finalised, " line\nrest")
file:seek("set")
print(file:read("n", "l", "a"))
file:close()
