"""Every sentence of a finding. Other packages hold facts, which become English only here."""
