// Records a run in the format of tinysec/run/trace.py. Renode compiles this when included.
// Its own tracer will not do: FPU and doubleword accesses arrive with the address of the
// instruction's second halfword, and it then drops them and the rest of their block.
using System.Collections.Generic;
using System.IO;

using Antmicro.Renode.Logging.Profiling;

namespace Antmicro.Renode.Peripherals.CPU
{
    public static class TinysecRecorder
    {
        // Code from skipStart up to skipEnd is left out.
        public static void StartRecording(this TranslationCPU cpu, string path, ulong skipStart, ulong skipEnd)
        {
            var sizes = new Dictionary<ulong, uint>();
            accesses.Clear();
            writer = new BinaryWriter(new BufferedStream(File.Create(path), 1 << 16));
            cpu.SetHookAtMemoryAccess(OnAccess);
            cpu.SetHookAtBlockEnd((pc, count) =>
            {
                var skipped = writer == null || (pc >= skipStart && pc < skipEnd);
                for(uint done = 0; done < count && !skipped; done++)
                {
                    uint size;
                    if(!sizes.TryGetValue(pc, out size))
                    {
                        size = sizes[pc] = cpu.Bus.ReadWord(pc) >= FirstWideOpcode ? 4u : 2u;
                    }
                    writer.Write(pc);
                    while(accesses.Count > 0 && accesses.Peek().Key - pc < size)
                    {
                        writer.Write(accesses.Dequeue().Value | Access);
                    }
                    pc += size;
                }
                accesses.Clear();
            });
        }

        public static void StopRecording(this TranslationCPU cpu)
        {
            cpu.SetHookAtMemoryAccess(null);
            writer.Dispose();
            writer = null;
        }

        private static void OnAccess(ulong pc, MemoryOperation operation, ulong address, ulong physical, uint width, ulong value)
        {
            if(operation != MemoryOperation.InsnFetch)
            {
                accesses.Enqueue(new KeyValuePair<ulong, ulong>(pc, address));
            }
        }

        // The hook has no width in earlier releases.
        private static void OnAccess(ulong pc, MemoryOperation operation, ulong address, ulong physical, ulong value)
        {
            OnAccess(pc, operation, address, physical, 0, value);
        }

        private static BinaryWriter writer;
        private static readonly Queue<KeyValuePair<ulong, ulong>> accesses = new Queue<KeyValuePair<ulong, ulong>>();
        private const ulong Access = 1UL << 32;
        private const ushort FirstWideOpcode = 0xE800;
    }
}
