<system><cpu host_hash="1"><pci busid="0" class="0x060400">
  <pci busid="1" class="0x030200" device="0x20b0" link_speed="16 GT/s" link_width="16">
    <gpu sm="80"><nvlink target="2" count="4" tclass="0x030200"/></gpu></pci>
  <pci busid="2" class="0x030200"><gpu sm="80"><nvlink target="9" count="4" tclass="0x068000"/></gpu></pci>
  <pci busid="3" class="0x020700"><nic><net speed="200000"/></nic></pci>
</pci></cpu></system>
