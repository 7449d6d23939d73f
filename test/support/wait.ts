// Waiting for a condition rather than for a time.

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** The first truthy value of `probe`. A probe that throws is asked again. */
export async function eventually<T>(probe: () => T | Promise<T>, what = String(probe)): Promise<NonNullable<T>> {
  let cause: unknown;
  for (const end = Date.now() + 20_000; Date.now() < end; await sleep(40)) {
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
  }
  throw new Error(`Waited in vain for ${what}`, { cause });
}
