// All subscriptions through one client share one duplicate of it, which closes with the last.

import { type Driver, ignore, type Subscriber } from "./driver.js";

/** The confirmation, a message, or the end. */
type News = true | string | undefined;

/** What `src/redis.rs` reads, one piece of news at a time. */
export class Subscription {
  readonly close: () => void;
  readonly #unread: News[] = [];
  #reader: ((news: News) => void) | undefined;

  constructor(close: () => void) {
    this.close = close;
  }

  next(): Promise<News> {
    if (this.#unread.length > 0) return Promise.resolve(this.#unread.shift());
    return new Promise((resolve) => (this.#reader = resolve));
  }

  tell(news: News): void {
    if (this.#reader) this.#reader(news);
    else this.#unread.push(news);
    this.#reader = undefined;
  }
}

export class Subscriptions {
  readonly #driver: Driver;
  readonly #channels = new Map<string, Set<Subscription>>();
  #subscriber: Subscriber | undefined;

  constructor(driver: Driver) {
    this.#driver = driver;
  }

  open(channel: string): Subscription {
    const subscription = new Subscription(() => this.#leave(channel, subscription));
    this.#channels.set(channel, (this.#channels.get(channel) ?? new Set()).add(subscription));
    this.#subscribe(channel).then(() => subscription.tell(true), subscription.close);
    return subscription;
  }

  async #subscribe(channel: string): Promise<void> {
    await (this.#subscriber ??= this.#connect()).subscribe(channel);
  }

  #connect(): Subscriber {
    const subscriber = this.#driver.duplicate(
      (channel, message) => this.#channels.get(channel)?.forEach((it) => it.tell(message)),
      () => this.#subscriber === subscriber && this.#end(),
    );
    return subscriber;
  }

  #leave(channel: string, subscription: Subscription): void {
    const listeners = this.#channels.get(channel);
    if (!listeners?.delete(subscription)) return;
    subscription.tell(undefined);
    if (listeners.size > 0) return;
    this.#channels.delete(channel);
    if (this.#channels.size === 0) this.#end();
    else this.#subscriber?.unsubscribe(channel).catch(ignore);
  }

  #end(): void {
    const subscriber = this.#subscriber;
    this.#subscriber = undefined;
    for (const listeners of this.#channels.values()) listeners.forEach((it) => it.tell(undefined));
    this.#channels.clear();
    subscriber?.close();
  }
}
