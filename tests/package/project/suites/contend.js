/** Adds 1 to a counter in Redis by reading and then writing, which only a lock makes safe. */
export async function increment({ url, token }, key) {
  const command = async (...words) => {
    const headers = { authorization: `Bearer ${token}` };
    const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(words) });
    return (await reply.json()).result;
  };
  const count = Number(await command("GET", key)) + 1;
  await command("SET", key, count);
  return count;
}

/** Starts `times` increments at once, each with a client of its own. Gives the counts they wrote. */
export function contend(Locks, redis, key, times) {
  const one = () => Locks.redis(redis).request(key, () => increment(redis, key));
  return Promise.all(Array.from({ length: times }, one));
}
