<!-- A quadruped of 6 kg, with a torque motor on each of its 12 joints. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005"/>

  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.05"/>
    <geom contype="0" conaffinity="0" friction="0.8" rgba="0.3 0.33 0.38 1"/>
    <motor ctrlrange="-8 8"/>
    <default class="hip"><joint axis="1 0 0" range="-0.6 0.6"/></default>
    <default class="thigh"><joint range="-0.5 2"/></default>
    <default class="knee"><joint range="-2.6 -0.4"/></default>
    <default class="shoulder"><geom size="0.035" mass="0.25"/></default>
    <default class="upper_leg">
      <geom type="capsule" fromto="0 0 0 0 0 -0.15" size="0.018" mass="0.25"/>
    </default>
    <default class="lower_leg">
      <geom type="capsule" fromto="0 0 0 0 0 -0.15" size="0.011" mass="0.09"/>
    </default>
    <default class="foot">
      <geom pos="0 0 -0.15" size="0.02" mass="0.035" contype="1" rgba="0.1 0.1 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0 0 3" dir="0 0 -1" directional="true"/>
    <geom name="floor" type="plane" size="0 0 0.1" conaffinity="1" rgba="0.85 0.85 0.85 1"/>
    <body name="trunk" pos="0 0 0.33">
      <freejoint name="trunk"/>
      <geom type="box" size="0.17 0.06 0.04" mass="3.2" rgba="0.9 0.55 0.15 1"/>
      <geom name="head" pos="0.2 0 0.03" size="0.045" mass="0.3" rgba="0.9 0.55 0.15 1"/>
      <body name="front_left_shoulder" pos="0.16 0.07 0">
        <joint name="front_left_hip" class="hip"/>
        <geom class="shoulder"/>
        <body name="front_left_upper_leg" pos="0 0.04 0">
          <joint name="front_left_thigh" class="thigh"/>
          <geom class="upper_leg"/>
          <body name="front_left_lower_leg" pos="0 0 -0.15">
            <joint name="front_left_knee" class="knee"/>
            <geom class="lower_leg"/>
            <geom name="front_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_shoulder" pos="0.16 -0.07 0">
        <joint name="front_right_hip" class="hip"/>
        <geom class="shoulder"/>
        <body name="front_right_upper_leg" pos="0 -0.04 0">
          <joint name="front_right_thigh" class="thigh"/>
          <geom class="upper_leg"/>
          <body name="front_right_lower_leg" pos="0 0 -0.15">
            <joint name="front_right_knee" class="knee"/>
            <geom class="lower_leg"/>
            <geom name="front_right_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_left_shoulder" pos="-0.16 0.07 0">
        <joint name="rear_left_hip" class="hip"/>
        <geom class="shoulder"/>
        <body name="rear_left_upper_leg" pos="0 0.04 0">
          <joint name="rear_left_thigh" class="thigh"/>
          <geom class="upper_leg"/>
          <body name="rear_left_lower_leg" pos="0 0 -0.15">
            <joint name="rear_left_knee" class="knee"/>
            <geom class="lower_leg"/>
            <geom name="rear_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_right_shoulder" pos="-0.16 -0.07 0">
        <joint name="rear_right_hip" class="hip"/>
        <geom class="shoulder"/>
        <body name="rear_right_upper_leg" pos="0 -0.04 0">
          <joint name="rear_right_thigh" class="thigh"/>
          <geom class="upper_leg"/>
          <body name="rear_right_lower_leg" pos="0 0 -0.15">
            <joint name="rear_right_knee" class="knee"/>
            <geom class="lower_leg"/>
            <geom name="rear_right_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor joint="front_left_hip"/>
    <motor joint="front_left_thigh"/>
    <motor joint="front_left_knee"/>
    <motor joint="front_right_hip"/>
    <motor joint="front_right_thigh"/>
    <motor joint="front_right_knee"/>
    <motor joint="rear_left_hip"/>
    <motor joint="rear_left_thigh"/>
    <motor joint="rear_left_knee"/>
    <motor joint="rear_right_hip"/>
    <motor joint="rear_right_thigh"/>
    <motor joint="rear_right_knee"/>
  </actuator>
</mujoco>
